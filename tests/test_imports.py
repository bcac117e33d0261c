"""The package's files can be read in some order, each after all those that it imports."""

from graphlib import TopologicalSorter

import grimp


def test_no_files_import_each_other_even_for_types():
    graph = grimp.build_graph("genreconf", exclude_type_checking_imports=False, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # A cycle raises, and is named.
    assert order.index("genreconf.records") < order.index("genreconf.training.fit")
