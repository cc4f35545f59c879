# install   installs a clone of the latest commit, and uses it as a newcomer would
# deb       installs the Debian package in a minimal Debian, and trains with it
# readme    runs the README's two commands in a minimal Debian that has only make
#
# The last two need root, for debootstrap.
SUITES += install deb readme

README_COMMANDS ?= make demo && make test
IN_DEBIAN = tests/project/install/in-debian.sh $(BUILD)/debian

suite/install:
	$(call prepare,demo test install pypi,all)
	@$(PYTEST) tests/project/install

suite/deb: deb
	@.ci/packages install debootstrap
	@$(IN_DEBIAN) './use-deb.sh ./$(notdir $(DEB))' $(DEB) tests/project/install/use-deb.sh

suite/readme: dist
	@.ci/packages install debootstrap
	@$(IN_DEBIAN) 'apt-get update -qq && apt-get install -y -qq --no-install-recommends make && \
	    tar xf $(RELEASE).tar.gz && cd $(RELEASE) && $(README_COMMANDS)' $(ARCHIVE)
