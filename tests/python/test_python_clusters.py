"""Real Open MPI and a real Dask cluster, both on loopback."""

import sys

import pytest
from python_report import cpu, note

ONE_MACHINE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "PRTE_MCA_prte_if_include": "lo",
}


def test_mpi_ranks_merge_and_the_slow_one_is_found_though_all_spin(sh):
    job = """
        from mpi4py import MPI
        from spend import spend
        def solve(rank): spend(1.2 if rank == 2 else 0.2)
        solve(MPI.COMM_WORLD.rank)
        total = MPI.COMM_WORLD.allreduce(MPI.COMM_WORLD.rank)
        if MPI.COMM_WORLD.rank == 0: print(total)
    """
    command = ["tare", "run", "-q", "-o", "profiles/", sys.executable, sh.write("job.py", job)]
    mpirun = [*sh.LOOPBACK_ONLY, "mpirun", "-n", 4, "--oversubscribe"]
    assert sh.check(*mpirun, *command, env=ONE_MACHINE).stdout == "6\n"
    report = sh.report("profiles")
    assert sorted(process["rank"] for process in report["processes"]) == [0, 1, 2, 3]
    assert cpu(report, "solve") == sh.about(1.8, 0.2)
    finding = note(report["findings"], "slow_rank")
    assert "rank 2" in finding and "in solve" in finding


CLUSTER = """
    import os, pytest, tare
    from distributed import Client, LocalCluster
    from spend import spend
    def task(n):
        spend(0.2)
        return n
    def everywhere(client):
        futures = [client.submit(task, 1, workers=[worker], pure=False) for worker in client.nthreads()]
        assert client.gather(futures) == [1, 1]
    if __name__ == "__main__":
        options = dict(host="127.0.0.1", protocol="tcp", dashboard_address="127.0.0.1:0", n_workers=2)
        with LocalCluster(processes={processes}, **options) as cluster, Client(cluster) as client:
            everywhere(client)
            with tare.dask.profile(client) as profile:
                everywhere(client)
            profile.save("both.tare")
            if {processes}:
                with pytest.raises(KeyError), tare.dask.profile(client) as profile:
                    everywhere(client)
                    client.retire_workers([min(client.nthreads())])
                    raise KeyError
                profile.save("one.tare")
"""


@pytest.mark.parametrize("processes", [True, False])
def test_dask_workers_send_their_profiles(sh, processes):
    sh.check(sys.executable, sh.write("job.py", CLUSTER.format(processes=processes)))
    report = sh.report("both.tare")
    assert len(report["processes"]) == (2 if processes else 1)
    assert cpu(report, "task") == sh.about(0.4, 0.08)
    if processes:
        report = sh.report("one.tare")
        assert cpu(report, "task") == sh.about(0.2, 0.06)
        assert "127.0.0.1" in note(report["warnings"], "workers_missing")
