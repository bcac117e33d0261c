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
}


def spark_schema(schema: pa.Schema) -> types.StructType:
    """The schema of a DataFrame with these columns, of the types that our outputs have."""
    return types.StructType([types.StructField(field.name, _type(field.type)) for field in schema])


def _type(kind: pa.DataType) -> types.DataType:
    return types.ArrayType(_type(kind.value_type)) if pa.types.is_list(kind) else _TYPES[kind]
