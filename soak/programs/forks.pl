# Hashes and patterns in forked children, and a signal handler that jumps out of a loop.
use strict;
use warnings;
use Time::HiRes "ualarm";

for my $seed (1 .. 3) {
    my $child = open(my $pipe, "-|") // die "fork: $!";
    if (!$child) {
        my %seen;
        $seen{ ($_ * $seed) =~ s/(\d)\1/$1/gr }++ for 1 .. 10_000;
        print scalar(keys %seen), "\n";
        exit;
    }
    print <$pipe>;
    close $pipe or die "child: $?";
}
$SIG{ALRM} = sub { die "alarm\n" };
eval { ualarm 5000; my $text; $text = "x" x 1000 while 1 };
print $@;
