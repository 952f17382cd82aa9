"""A primary, a replica and three sentinels. Everyone reaches a server through its relay."""

import os

from servers import Client, Server, free_port, wait_until

from soak.parts import Relay

DOWN_AFTER = 2  # seconds


class Member(Server):
    """It rewrites its config, and so comes back in the role that it had, but empty."""

    def __init__(self, folder, port, config, *flags):
        folder.mkdir()
        (folder / "redis.conf").write_text(f"port {port}\nbind 127.0.0.1\n{config}")
        binary = os.environ.get("TIERCE_REDIS_SERVER", "redis-server")
        super().__init__(folder, [binary, folder / "redis.conf", *flags], port)
        self.READY = "+monitor" if flags else "Ready to accept connections"

    def ask(self, *words):
        with Client(self.port) as client:
            return client(*words)

    def replication(self):
        with Client(self.port) as client:
            return client.info("replication")


class Group:
    def __init__(self, stack, folder, users):
        """Each node logs in as a user of its own, by which a relay tells it from the others."""
        self.servers, self.relays = [], []
        for index in range(2):
            port = free_port()
            self.relays.append(stack.enter_context(Relay(port)))
            config = [
                'save ""',
                "repl-diskless-sync-delay 0",
                f"replica-announce-port {self.relays[index].port}",
                *(f"user {user} on >secret ~* &* +@all" for user in users),
                f"replicaof 127.0.0.1 {self.relays[0].port}" if index else "",
            ]
            member = Member(folder / f"redis{index}", port, "\n".join(config))
            self.servers.append(stack.enter_context(member))
        wait_until(lambda: self.servers[1].replication()["master_link_status"] == "up")
        config = (
            f"sentinel monitor main 127.0.0.1 {self.relays[0].port} 2\n"
            f"sentinel down-after-milliseconds main {DOWN_AFTER * 1000}\n"
            f"sentinel failover-timeout main {DOWN_AFTER * 2000}\n"
        )
        self.sentinels = [
            stack.enter_context(Member(folder / f"sentinel{i}", free_port(), config, "--sentinel"))
            for i in range(3)
        ]
        wait_until(self.is_whole)

    def url(self, user):
        hosts = ",".join(f"127.0.0.1:{sentinel.port}" for sentinel in self.sentinels)
        return f"redis+sentinel://{user}:secret@{hosts}/main"

    def views(self):
        replies = (sentinel.ask("SENTINEL", "MASTER", "main") for sentinel in self.sentinels)
        return [dict(zip(reply[::2], reply[1::2], strict=True)) for reply in replies]

    def epoch(self):
        return max(int(view[b"config-epoch"]) for view in self.views())

    def primary(self):
        """Its index."""
        return [relay.port for relay in self.relays].index(int(self.views()[0][b"port"]))

    def is_whole(self):
        fields = (b"flags", b"num-slaves", b"num-other-sentinels", b"config-epoch")
        views = {tuple(view[field] for field in fields) for view in self.views()}
        primary = self.primary()
        return (
            [view[:3] for view in views] == [(b"master", b"1", b"2")]
            and self.servers[primary].replication()["role"] == "master"
            and self.servers[1 - primary].replication().get("master_link_status") == "up"
        )
