# make test-install   installs a clone of the latest commit, and uses it as a newcomer would
# make test-deb       installs the Debian package in a minimal Debian, and trains with it
# make test-readme    runs the README's two commands in a minimal Debian that has only make
#
# The last two need root, for debootstrap.

README_COMMANDS ?= make demo && make test
IN_DEBIAN = tests/project/install/in-debian.sh $(BUILD)/debian

test-install:
	@.ci/packages install build demo test install
	@$(PYTEST) tests/project/install

test-deb: deb
	@.ci/packages install debootstrap
	@$(IN_DEBIAN) './use-deb.sh ./$(notdir $(DEB))' $(DEB) tests/project/install/use-deb.sh

test-readme: dist
	@.ci/packages install debootstrap
	@$(IN_DEBIAN) 'apt-get update -qq && apt-get install -y -qq --no-install-recommends make && \
	    tar xf $(RELEASE).tar.gz && cd $(RELEASE) && $(README_COMMANDS)' $(ARCHIVE)

.PHONY: test-install test-deb test-readme
