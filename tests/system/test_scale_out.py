import json
from pathlib import Path

from benchmarks.speed import hosts
from harness.images import numbered
from harness.needs import tool
from harness.peers import send, wait_for
from harness.site import command


def test_two_workers_with_networks_of_their_own_share_only_redis_and_the_spool(private_network, site, pacs):
    tool("redis-server")
    config = site.configure(pacs.start().port, queue=f'broker_url = "{hosts.BROKER_URL}"')
    site.gateway(config)
    with (
        hosts.redis(site.folder),
        hosts.worker_host(site.folder, 1, site.data_dir) as first,
        hosts.worker_host(site.folder, 2, site.data_dir) as second,
    ):
        pids = [each.log.read_text().split()[1] for each in (first, second)]
        assert len({Path(f"/proc/{pid}/ns/net").readlink() for pid in (*pids, "thread-self")}) == 3
        assert [list(Path(f"/proc/{pid}/root{site.data_dir}").iterdir()) for pid in pids] == [[], []]
        wait_for(
            lambda: (
                len(json.loads(command("status", "--json", "--config", config).stdout)["gateway"]["workers"])
                == 2
            )
        )

        send(site.port, *map(numbered, range(12)))
        site.idle()

        assert all("job read" in each.log.read_text() for each in (first, second))
    assert len({each.SOPInstanceUID for each in pacs.stored}) == len(pacs.stored) == 36
