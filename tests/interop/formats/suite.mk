# Parquet files as PyArrow writes them, read with the library of `make extras`.
SUITES += formats

# PyArrow is installed here, unless ARROW_PYTHON names a Python that has it.
ARROW_PYTHON ?= $(BUILD)/arrow/bin/python

$(BUILD)/arrow/bin/python:
	@.ci/python-env $(BUILD)/arrow pyarrow numpy h5py pytest

suite/formats: $(ARROW_PYTHON) $(DUCKDB)
	$(call prepare,demo,$(COMMAND))
	@$(call pytest_in,$(ARROW_PYTHON)) tests/interop/formats
