# The Python package with pandas, Polars, Arrow, mpi4py and a Jupyter kernel.
SUITES += notebook

# They are installed here, unless NOTEBOOK_PYTHON names a Python that has them. They come from PyPI,
# since mpi4py must use the MPI of the build, and conda-forge's would bring its own.
NOTEBOOK_PYTHON ?= $(BUILD)/notebook/bin/python

$(BUILD)/notebook/bin/python:
	@.ci/packages install pypi
	python3 -m venv $(BUILD)/notebook
	$@ -m pip install -q --disable-pip-version-check numpy pandas polars pyarrow mpi4py nbclient \
	    ipykernel h5py pytest || { rm $@; false; }

suite/notebook: $(NOTEBOOK_PYTHON)
	$(call prepare,demo,$(COMMAND) $(SHARED))
	@$(call pytest_in,$(NOTEBOOK_PYTHON)) tests/interop/notebook
