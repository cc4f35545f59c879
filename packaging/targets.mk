# make extras      installs the library that reads Parquet in the build folder, and builds
# make install [PREFIX=DIR] [LIBDIR=DIR] [DESTDIR=DIR] [FASHION_MNIST=DIR]
# make uninstall   with the same settings
# make dist        an archive of the latest commit, in the build folder
# make deb         a Debian package, likewise

PREFIX ?= /usr/local

MAN_PAGE := $(BUILD)/man/rankflow.1
RELEASE := rankflow-$(VERSION)
ARCHIVE := $(BUILD)/$(RELEASE).tar.gz
DEB = $(BUILD)/rankflow_$(VERSION)_$(shell dpkg --print-architecture).deb
ABOUT_BUILD = $(call as_environment,BUILD VERSION SONAME LIBS CUDA_PLUGIN)

$(MAN_PAGE): packaging/manual.sh packaging/rankflow.1.in $(COMMAND)
	@mkdir -p $(@D)
	@packaging/manual.sh $(COMMAND) <packaging/rankflow.1.in >$@

INSTALLED := $(COMMAND) $(STATIC) $(SHARED) $(CUDA_PLUGIN) $(MAN_PAGE)

DUCKDB := $(BUILD)/lib/rankflow/libduckdb.so

$(DUCKDB):
	@packaging/extras.sh $(@D)

extras: $(DUCKDB)
	$(call prepare,,all)

install:
	@$(MAKE) $(JOBS) $(INSTALLED)
	@$(ABOUT_BUILD) $(call as_environment,PREFIX DUCKDB) packaging/install.sh install

uninstall:
	@$(ABOUT_BUILD) $(call as_environment,PREFIX) packaging/install.sh uninstall

dist:
	@test -e .git || { echo "make dist needs a git clone" >&2; exit 1; }
	@git diff --quiet HEAD || echo "The archive leaves out your uncommitted changes." >&2
	@mkdir -p $(BUILD)
	@git archive --prefix=$(RELEASE)/ --output=$(ARCHIVE) HEAD
	@echo $(ARCHIVE)

deb:
	$(call prepare,demo deb,$(INSTALLED))
	@$(ABOUT_BUILD) packaging/deb.sh $(DEB)
	@echo $(DEB)

# What the Python package holds beside its modules. A wheel cannot hold links.
wheel-contents: $(COMMAND) $(SHARED) $(CUDA_PLUGIN)
	@rm -rf $(BUILD)/$@
	@install -D $(COMMAND) -t $(BUILD)/$@/bin
	@install -D $(BUILD)/lib/$(SONAME) $(CUDA_PLUGIN) -t $(BUILD)/$@/lib

.PHONY: wheel-contents extras install uninstall dist deb
