#!/usr/bin/env bash
# deb.sh FILE.deb, for `make`, which describes the build in the environment as for install.sh.
set -euo pipefail
umask 022
: "${VERSION:?}" "${SONAME:?}"

package=$(realpath --canonicalize-missing "$1")
maintainer="${DEBFULLNAME:-rankflow maintainers} <${DEBEMAIL:-rankflow@localhost.localdomain}>"
libdir=usr/lib/$(dpkg-architecture --query DEB_HOST_MULTIARCH)
docs=usr/share/doc/rankflow

# dpkg-shlibdeps expects the layout of a source package.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/debian/rankflow
mkdir -p "$tree/DEBIAN"
touch "$work/debian/control"
DESTDIR=$tree PREFIX=/usr LIBDIR=/$libdir FASHION_MNIST='' packaging/install.sh install >/dev/null
cd "$tree"

# ---- Debian's conventions ----

binaries=(usr/bin/rankflow "$libdir/librankflow.so.$VERSION")
strip --strip-unneeded --remove-section=.comment "${binaries[@]}"
# NVIDIA's libraries are not among the dependencies, since only a job on GPUs loads the plug-in.
[[ ! ${CUDA_PLUGIN:-} ]] || strip --strip-unneeded --remove-section=.comment "$libdir/${CUDA_PLUGIN##*/}"
strip --strip-debug --enable-deterministic-archives "$libdir/librankflow.a"
rm $docs/LICENSE
cat >$docs/copyright <<END
Copyright: the authors of rankflow
License: Apache-2.0, whose text is in /usr/share/common-licenses/Apache-2.0
END
cat >$docs/changelog <<END
rankflow ($VERSION) unstable; urgency=medium

  * Release $VERSION.

 -- $maintainer  $(date --rfc-email ${SOURCE_DATE_EPOCH:+--date="@$SOURCE_DATE_EPOCH"})
END
gzip -9n $docs/changelog usr/share/man/man1/rankflow.1

# ---- Dependencies: the libraries that were linked, and the mpirun that goes with that MPI ----

echo "librankflow ${SONAME##*.} rankflow (>= $VERSION)" >DEBIAN/shlibs
echo "activate-noawait ldconfig" >DEBIAN/triggers
libraries=$(cd "$work" && dpkg-shlibdeps -O "${binaries[@]/#/$tree/}" 2>"$work/log") ||
    { cat "$work/log" >&2 && exit 1; }
libraries=${libraries#shlibs:Depends=}
case $libraries in
*libopenmpi*) launcher=openmpi-bin ;;
*libmpich*) launcher=mpich ;;
*) echo "the package needs a build with Debian's Open MPI or MPICH" >&2 && exit 1 ;;
esac
[[ $libraries != *libibverbs* ]] || providers=", ibverbs-providers"

cat >DEBIAN/control <<END
Package: rankflow
Version: $VERSION
Architecture: $(dpkg --print-architecture)
Maintainer: $maintainer
Installed-Size: $(du --summarize --apparent-size -k usr | cut -f1)
Depends: $libraries, $launcher
Recommends: dataset-fashion-mnist${providers:-}
Suggests: gcc, libc6-dev, pkg-config, python3, python3-h5py
Section: science
Priority: optional
Description: distributed training on parameter servers, over MPI
 rankflow partitions a dataflow graph across MPI ranks, and trains it on CPUs.
 Tensors travel over MPI, shared memory or RDMA verbs.
 .
 This package has the command, the C library with its headers, and ready jobs.
END
find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums
dpkg-deb --root-owner-group --build . "$package" >/dev/null
