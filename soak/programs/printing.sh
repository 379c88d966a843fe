# Unbuffered, as in most containers, print() makes one write and drops whatever that leaves.
"$1" -u -c '
for turn in range(8):
    for step in range(300):
        print(step, sum(number * number for number in range(1000)))
    print(list(range(turn, turn + 200_000)))
' | cat
