"""MLlib as a peer. As a script: `spark-submit mllib.py TRAIN TEST OUT` runs its Bayes."""

import sys

from pyspark.ml import Pipeline
from pyspark.ml.classification import NaiveBayes
from pyspark.ml.feature import (
    IDF,
    BucketedRandomProjectionLSH,
    HashingTF,
    IndexToString,
    Normalizer,
    RegexTokenizer,
    StringIndexer,
)
from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F  # noqa: N812


def tfidf(buckets=1 << 18):
    return [
        RegexTokenizer(inputCol="text", outputCol="words", pattern=r"(?U)\w+", gaps=False),
        HashingTF(inputCol="words", outputCol="counts", numFeatures=buckets),
        IDF(inputCol="counts", outputCol="weights"),
        Normalizer(inputCol="weights", outputCol="features"),
    ]


def bayes(spark, train, test, out):
    labels = StringIndexer(inputCol="code", outputCol="label")
    model = Pipeline(stages=[labels, *tfidf(), NaiveBayes(smoothing=0.01)])
    model = model.fit(spark.read.parquet(train))
    codes = IndexToString(
        inputCol="prediction", outputCol="predicted", labels=model.stages[0].labels
    )
    coded = codes.transform(model.transform(spark.read.parquet(test).drop("code")))
    coded.select("id", "predicted", F.lit(0.0).alias("confidence")).write.parquet(out, "overwrite")


def lsh_neighbours(spark, train, test):
    """Each query's 20 nearest by the LSH join, as pandas, with the vectors that it searched."""
    features = Pipeline(stages=tfidf(1 << 16)).fit(spark.read.parquet(train))
    known, asked = (
        features.transform(spark.read.parquet(path)).select("id", "code", "features")
        for path in (train, test)
    )
    hashing = BucketedRandomProjectionLSH(
        inputCol="features", outputCol="hashes", bucketLength=0.004, numHashTables=3, seed=0
    )
    pairs = hashing.fit(known).approxSimilarityJoin(asked, known, 1.41, "distance")
    rank = F.row_number().over(Window.partitionBy("datasetA.id").orderBy("distance"))
    nearest = pairs.withColumn("rank", rank).filter("rank <= 20")
    found = nearest.selectExpr("datasetA.id", "datasetB.code", "distance").toPandas()
    return found, known, asked


if __name__ == "__main__":
    bayes(SparkSession.builder.getOrCreate(), *sys.argv[1:])
