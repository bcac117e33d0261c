"""Arrow's columns as Spark's."""

import pyarrow as pa
from pyspark.sql import types

_TYPES = {
    pa.string(): types.StringType(),
    pa.binary(): types.BinaryType(),
    pa.bool_(): types.BooleanType(),
    pa.int64(): types.LongType(),
    pa.float32(): types.FloatType(),
    pa.float64(): types.DoubleType(),
    pa.list_(pa.string()): types.ArrayType(types.StringType()),
}


def spark_schema(schema: pa.Schema) -> types.StructType:
    """The schema of a DataFrame with these columns, of the types that our outputs have."""
    return types.StructType([types.StructField(one.name, _TYPES[one.type]) for one in schema])
