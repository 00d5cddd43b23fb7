#!/usr/bin/env bash
# Run by scripts/install-sdk: unpacks the packages in PINS into FOLDER, laid out as /opt/rocm is.
# It changes nothing outside FOLDER but micromamba's cache.
set -euo pipefail
pins=$1
if ! command -v micromamba >/dev/null || ! command -v apt-get >/dev/null; then
  echo "install-sdk: rocm needs apt-get and micromamba; or install ROCm and set ROCM_PATH" >&2
  exit 1
fi
mkdir -p "$2/apt/lists/partial"
cd "$2"

# The suites come from the archive that this machine already uses, into lists of our own.
archive=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(COMPONENT)' |
  awk '!found && $1 ~ /\/debian\/$/ && $2 == "main" { found = 1; print $1 }')
if [[ -z $archive ]]; then
  echo "install-sdk: apt has no Debian archive; install AMD's ROCm and set ROCM_PATH instead" >&2
  exit 1
fi
options="signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=Packages"
for suite in $(awk '$1 == "debian" { print $2 }' "$pins" | sort -u); do
  echo "deb [$options] $archive $suite main"
done >apt/sources.list
apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/apt/sources.list" -o Dir::Etc::SourceParts=-
  -o "Dir::State::Lists=$PWD/apt/lists" -o "Dir::Cache=$PWD/apt" -o "APT::Sandbox::User=$(id -un)")
mapfile -t debian < <(awk '$1 == "debian" { print $3 "/" $2 }' "$pins")
mapfile -t conda < <(awk '$1 == "conda" { print $2 }' "$pins")

micromamba create --yes --quiet --prefix "$PWD/conda" --channel conda-forge "${conda[@]}" &
"${apt[@]}" --error-on=any update
(cd apt && "${apt[@]}" download "${debian[@]}")
for package in apt/*.deb; do dpkg --extract "$package" debian; done
rm -r apt
wait $!

ln -s debian/usr/{include,share} conda/lib conda/lib/amdgcn .
ln -s debian/usr/lib/llvm-19 llvm
ln -sr debian/usr/lib/*/libz3.so.4 llvm/lib
# Where ROCm 7, and so MORI, has these headers.
mkdir include/hsakmt
mv include/hsakmt*.h include/hsakmt
