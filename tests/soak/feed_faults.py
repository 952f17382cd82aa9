"""With --follow, the faults of a feed join the others."""

from servers import wait_until

from soak.faults import Faults


class FeedFaults(Faults):
    def leader(self):
        sidecars = [node for node in self.nodes if hasattr(node, "leads")]
        return wait_until(lambda: [node for node in sidecars if node.leads()])[0]

    def do_kill_the_leader(self):
        """One that must live is frozen first, until the other leads."""
        mortal = next(node for node in self.mortals if hasattr(node, "leads"))
        leader = self.leader()
        if leader is not mortal:
            with leader.frozen():
                wait_until(mortal.leads, timeout=120)
            self.last(2)
        mortal.kill()
        self.last(8)
        mortal.start()
        return {"kind": "pause", "node": leader.number}

    def do_freeze_the_leader(self):
        leader = self.leader()
        with leader.frozen():
            self.last(8)
        return {"kind": "pause", "node": leader.number}

    def do_part_the_leader_from_redis(self):
        leader = self.leader()
        with self.spoiled(self.group.relays, leader.user):
            self.last(8)
        return {"kind": "redis", "node": leader.number}

    def do_end_the_feeds_session(self):
        self.origin.server.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_replication")

    def do_unpublish_the_table(self):
        """Meanwhile its commits send nothing."""
        self.origin.server.execute("ALTER PUBLICATION tierce DROP TABLE items")
        self.last()
        self.origin.server.execute("ALTER PUBLICATION tierce ADD TABLE items")
