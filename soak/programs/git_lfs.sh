# Stores large files through git-lfs's filters, and gets them back. The argument is git-lfs's folder.
set -euo pipefail
export PATH=$1:$PATH GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
git init -q -b main .
git lfs install --local
git lfs track '*.bin'
for n in 1 2 3; do seq "$n" 200000 >"$n.bin"; done
git add .gitattributes ./*.bin
git -c user.name=soak -c user.email=soak@example.invalid commit -qm 'Add the files'
rm ./*.bin
git checkout -q .
git lfs ls-files --long
git lfs fsck
cksum ./*.bin
