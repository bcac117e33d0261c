import pyarrow as pa

from genreconf.records import Record, content_columns


def test_numbered_roles_are_not_matched_by_a_prefix():
    names = ["text1", "text0", "text_key", "texts", "category0", "keep0", "image", "label"]
    records = Record(pa.record_batch({name: [name] for name in names}))
    assert list(records.texts) == ["text1", "text0"]
    assert records.text.to_pylist() == ["text0"]
    assert content_columns(names) == ["category0", "image", "text0", "text1"]
    assert Record.kept.numbered("ab") == {"keep0": "a", "keep1": "b"}


def test_a_missing_column_is_none_if_it_is_optional_and_otherwise_null():
    records = Record.of({Record.text: ["baker"], Record.weight: 2.0})
    assert records.weight.to_pylist() == [2.0]
    assert records.without(Record.weight, Record.group).weight is None
    assert records.label.to_pylist() == [None]
