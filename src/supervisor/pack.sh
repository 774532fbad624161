# Runs in the packing box. Prints the name of a commit that holds all the work in the clone, then a
# pack of what the base lacks. Arguments: the clone, the base commit, a commit message.
clone=$1 base=$2 message=$3

# Git would wait for ever on a FIFO, pass over a closed folder, and leave out the files of a nested
# repository.
find "$clone" -type d ! -perm -700 -exec chmod u+rwx {} \; \
    -o -type f ! -perm -400 -exec chmod u+r {} \; -o -type p -exec rm -f {} \;
cd "$clone"
find . -mindepth 2 -name .git -prune -exec rm -rf {} +

export GIT_DIR="$clone/.git" GIT_WORK_TREE="$clone" GIT_NO_REPLACE_OBJECTS=1
git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor=false "$@"; }
head=$(git rev-parse -q --verify 'HEAD^{commit}') || head=$base

# A killed git may have left the real index locked.
export GIT_INDEX_FILE="${TMPDIR:-/tmp}/index"
if [ -f .git/index ]; then cp -p .git/index "$GIT_INDEX_FILE"; else git read-tree "$head"; fi
git add -A >&2
tree=$(git write-tree)

tip=$head
if [ "$tree" != "$(git rev-parse "$head^{tree}")" ]; then
    tip=$(git commit-tree -p "$head" -m "$message" "$tree")
fi

# Commits on other branches must not go with the clone.
branches=$(git for-each-ref --format='%(objectname)' refs/heads)
stashes=$(git rev-list -g refs/stash -- 2>/dev/null) || stashes=
for other in $branches $stashes; do
    if git merge-base --is-ancestor "$other" "$tip" || git merge-base --is-ancestor "$other" "$base"; then
        continue
    elif git merge-base --is-ancestor "$tip" "$base"; then
        tip=$other
    else
        tip=$(git commit-tree -p "$tip" -p "$other" -m 'Keep a branch or stash of the box' "$tip^{tree}")
    fi
done
if git merge-base --is-ancestor "$tip" "$base"; then tip=$base; fi

echo "$tip"
printf '%s\n^%s\n' "$tip" "$base" | git pack-objects -q --revs --stdout
