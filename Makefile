# Every target sets up what it needs in .venv. Only Python 3.11 or later has to be there.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PIP := -m pip install --quiet --disable-pip-version-check --no-compile
WITH_TOOLS := . scripts/tools.sh &&
MAVEN := need mvn maven && mvn --batch-mode --quiet --file tests/hadoop/pom.xml -Djars=$(CURDIR)/.venv/jars
DEMO := var/synthetic
TORCH := 2.13.0

# Python compiles the modules that are used, once, and not in each of the tests' many processes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-encoder test-plain test-cluster test-hadoop test-catalogs test-spark35 test-connect archive bench fuzz lock clean

demo: .venv/installed
	$(BIN)/python examples/synthetic.py $(DEMO)
	$(BIN)/genreconf train $(DEMO)/coded.csv --config conf/synthetic.toml --model $(DEMO)/model
	$(BIN)/genreconf predict $(DEMO)/new.csv --model $(DEMO)/model --out $(DEMO)/predictions.csv
	$(BIN)/genreconf evaluate $(DEMO)/coded.csv --config conf/synthetic.toml --folds 5 \
		--learner auto,bayes,neighbours --out $(DEMO)/results
	@echo "Open $(DEMO)/results/report.html"

test: .venv/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(WITH_TOOLS) $(BIN)/pytest --quiet -n 2 --dist loadfile

test-encoder: .venv/with-test .venv/with-encoder
	$(WITH_TOOLS) $(BIN)/pytest --quiet -m encoder tests/test_fine_tuning.py

# What a user gets today: no lock file, no extras, and an environment that is made afresh.
# It builds a copy of the source, so that another install can run beside it.
test-plain:
	$(PYTHON) -m venv --clear .venv-plain
	mkdir .venv-plain/source && cp -R pyproject.toml setup.py README.md genreconf .venv-plain/source
	.venv-plain/bin/python $(PIP) .venv-plain/source
	.venv-plain/bin/python -I scripts/check_plain_install.py

test-cluster: .venv/with-test archive
	$(WITH_TOOLS) $(BIN)/pytest --quiet -m cluster

test-hadoop: .venv/with-test archive
	$(WITH_TOOLS) $(MAVEN) dependency:copy-dependencies@hadoop
	$(WITH_TOOLS) need kadmin.local krb5-admin-server && $(BIN)/pytest --quiet -m hadoop

test-catalogs: .venv/with-test
	test -d .venv/spark41 || $(BIN)/python $(PIP) --no-deps --target .venv/spark41 'pyspark==4.1.*'
	$(WITH_TOOLS) $(MAVEN) dependency:copy@catalogs
	$(WITH_TOOLS) PYTHONPATH=$(CURDIR)/.venv/spark41 $(BIN)/pytest --quiet -m catalogs

test-spark35: .venv-spark35/installed
	$(WITH_TOOLS) .venv-spark35/bin/pytest --quiet tests/test_engines.py tests/test_parts.py tests/test_ml.py

test-connect: .venv/with-test
	$(BIN)/python $(PIP) -c requirements.lock 'pyspark[connect]'
	$(WITH_TOOLS) TEST_SPARK_CONNECT=1 $(BIN)/pytest --quiet tests/test_engines.py tests/test_parts.py tests/test_ml.py

archive: .venv/installed
	$(BIN)/python scripts/archive.py dist

bench: .venv/with-test .venv/with-encoder .venv/with-bench
	$(WITH_TOOLS) $(BIN)/python benchmarks/run.py $(DATA) $(CASES)

fuzz: .venv/with-test
	for reader in delimited json model; do $(BIN)/python scripts/fuzz.py $$reader --seconds 600 || exit; done

lock: .venv/installed
	$(BIN)/python $(PIP) uv
	echo torch==$(TORCH) | $(BIN)/uv pip compile --constraints - --quiet --universal --python-version 3.11 --all-extras --no-header \
		--no-annotate pyproject.toml -o requirements.lock

clean:
	find genreconf -name __pycache__ -prune -exec rm -r {} +
	rm -rf build dist var

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python $(PIP) -c requirements.lock -e .
	touch $@

.venv/with-%: .venv/installed
	$(BIN)/python $(PIP) -c requirements.lock -e '.[$*]'
	touch $@

.venv-spark35/installed: pyproject.toml
	$(PYTHON) -m venv .venv-spark35
	.venv-spark35/bin/python $(PIP) -e . 'pyspark[sql]==3.5.*' 'pandas<3' 'pyarrow<22' \
		setuptools hypothesis matplotlib pytest
	touch $@
