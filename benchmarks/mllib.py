"""MLlib as a peer."""

from pyspark.ml import Pipeline
from pyspark.ml.classification import NaiveBayes
from pyspark.ml.feature import (
    IDF,
    HashingTF,
    IndexToString,
    Normalizer,
    RegexTokenizer,
    StringIndexer,
)
from pyspark.sql import functions as F  # noqa: N812


def bayes(spark, train, test, out):
    model = Pipeline(
        stages=[
            StringIndexer(inputCol="code", outputCol="label"),
            RegexTokenizer(inputCol="text", outputCol="words", pattern=r"(?U)\w+", gaps=False),
            HashingTF(inputCol="words", outputCol="counts", numFeatures=1 << 18),
            IDF(inputCol="counts", outputCol="weights"),
            Normalizer(inputCol="weights", outputCol="features"),
            NaiveBayes(smoothing=0.01),
        ]
    )
    model = model.fit(spark.read.parquet(train))
    codes = IndexToString(
        inputCol="prediction", outputCol="predicted", labels=model.stages[0].labels
    )
    coded = codes.transform(model.transform(spark.read.parquet(test).drop("code")))
    coded.select("id", "predicted", F.lit(0.0).alias("confidence")).write.parquet(out, "overwrite")
