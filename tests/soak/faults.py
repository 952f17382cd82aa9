"""Each fault happens and is undone. It returns what the oracle must allow for, or None."""

import contextlib
import time

from servers import wait_until

from soak.group import DOWN_AFTER


class Faults:
    def __init__(self, random, nodes, mortals, group, origin):
        self.random, self.nodes, self.mortals = random, nodes, mortals
        self.group, self.origin = group, origin

    def all(self):
        return [getattr(self, name) for name in dir(self) if name.startswith("do_")]

    def last(self, longest=5):
        time.sleep(self.random.uniform(0.2, longest))

    @contextlib.contextmanager
    def spoiled(self, relays, word="", rules=("hold", "drop", "slow")):
        rule = self.random.choice(rules)
        for relay in relays:
            relay.ask(f"{rule} {word}".strip())
        yield
        for relay in relays:
            relay.ask("pass")
            if rule == "drop":  # as TCP would in the end
                relay.ask(f"cut {word}".strip())

    def do_kill_a_node(self):
        node = self.random.choice(self.mortals)
        node.kill()
        self.last(2)
        node.start()

    def do_freeze_a_node(self):
        node = self.random.choice(self.nodes)
        with node.frozen():
            self.last()
        return {"kind": "pause", "node": node.number}

    def do_part_a_node_from_redis(self):
        node = self.random.choice(self.nodes)
        with self.spoiled(self.group.relays, node.user):
            self.last(8)
        return {"kind": "redis", "node": node.number}

    def do_kill_a_parted_node(self):
        node = self.random.choice(self.mortals)
        with self.spoiled(self.group.relays, node.user, ["drop"]):
            self.last()
            node.kill()
            node.start()
            self.last(2)
        return {"kind": "redis"}

    def do_cut_every_connection(self):
        for relay in [*self.group.relays, self.origin.relay]:
            relay.ask("cut")
        return {"kind": "redis"}

    def do_kill_the_primary(self):
        """After a short time it is still the primary, and empty."""
        server = self.group.servers[self.group.primary()]
        server.kill()
        self.last(3 * DOWN_AFTER)
        server.start()
        return {"kind": "lost"}

    def do_freeze_the_primary(self):
        server = self.group.servers[self.group.primary()]
        server.pause()
        self.last(3 * DOWN_AFTER)
        server.resume()
        return {"kind": "redis"}

    def do_depose_the_primary(self):
        """Only the nodes still reach it, since they never send PING. Its last writes are lost."""
        epoch = self.group.epoch()
        with self.spoiled([self.group.relays[self.group.primary()]], "PING", ["drop"]):
            wait_until(lambda: self.group.epoch() > epoch, timeout=120)
            self.last(2)
        return {"kind": "lost"}

    def do_kill_a_sentinel(self):
        sentinel = self.random.choice(self.group.sentinels)
        sentinel.kill()
        self.last()
        sentinel.start()

    def do_part_the_database(self):
        with self.spoiled([self.origin.relay]):
            self.last()

    def do_restart_the_database(self):
        self.origin.restart(meanwhile=lambda: self.last(3))
