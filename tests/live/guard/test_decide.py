"""The guard's state machine, against a model of who has touched what."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from launcher.live.guard.decide import Actor, Guard, Request, Verdict

PATHS = st.sampled_from("abcd")


class Files:
    """A world with no plan and no outsiders. A file's version is the number of writes granted."""

    def __init__(self):
        self.versions = {"a": 1, "b": 1}
        self.seen = {}

    def exists(self, path):
        return path in self.versions

    def has_read(self, actor, path):
        return (actor, path) in self.seen

    def changed_since_read(self, actor, path):
        return self.seen.get((actor, path), self.versions.get(path)) != self.versions.get(path)

    def is_empty(self, path):
        return False

    is_shared = is_declared = is_empty

    def obstacle(self, request, path):
        return None


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.files = Files()
        self.guard = Guard(self.files)
        self.actors = []
        self.waiting = []
        self.writes = set()

    def free(self):
        return [actor for actor in self.actors if all(request.actor is not actor for request in self.waiting)]

    def strangers(self, actor):
        return [other for other in self.actors if other not in actor.lineage() and actor not in other.lineage()]

    def ask(self, request):
        self.waiting.append(request)
        self.take(self.guard.ask(request))

    def take(self, decisions):
        refused = []
        for request, verdict in decisions:
            if verdict is Verdict.HOLD:
                continue
            self.waiting.remove(request)
            if verdict is Verdict.REFUSE:
                refused.append(request.actor)
            else:
                self.perform(request, forced=verdict is not Verdict.GRANT)
        for actor in refused:
            self.stop(actor)

    def perform(self, request, forced):
        actor, path, files = request.actor, request.path, self.files
        others = self.strangers(actor)
        if request.access == "read":
            assert not any((other, path) in self.writes for other in others), "a wet read"
            if files.exists(path):
                files.seen[actor, path] = files.versions[path]
        elif request.access == "write":
            if not forced and (actor, path) not in self.writes:
                assert not any(files.has_read(other, path) and path not in other.overwritten for other in others)
            files.versions[path] = files.versions.get(path, 0) + 1
            self.writes.add((actor, path))

    def stop(self, actor):
        for child in list(actor.children):
            self.stop(child)
        if actor in self.actors:
            self.actors.remove(actor)
            self.waiting = [request for request in self.waiting if request.actor is not actor]
            self.take(self.guard.end(actor))

    @precondition(lambda self: len(self.actors) < 6)
    @rule(declared=st.lists(PATHS, max_size=2, unique=True), data=st.data())
    def start(self, declared, data):
        actor = Actor(declared=declared, parent=data.draw(st.sampled_from([None, None, *self.free()])))
        self.actors.append(actor)
        self.ask(Request(actor, "start"))

    @precondition(lambda self: self.free())
    @rule(access=st.sampled_from(["read", "write", "lookup"]), path=PATHS, data=st.data())
    def touch(self, access, path, data):
        self.ask(Request(data.draw(st.sampled_from(self.free())), access, path))

    @precondition(lambda self: self.actors)
    @rule(data=st.data())
    def kill(self, data):
        self.stop(data.draw(st.sampled_from(self.actors)))

    @invariant()
    def every_unanswered_request_is_held_for_a_living_stranger(self):
        assert set(self.waiting) == set(self.guard.holds)
        for hold in self.waiting:
            assert hold.obstacle.blockers
            assert set(hold.obstacle.blockers) <= set(self.strangers(hold.actor))

    def teardown(self):
        """Whatever the state, letting the free actors end must release everyone."""
        while self.actors:
            ready = [actor for actor in self.free() if not actor.children]
            assert ready, "a deadlock"
            self.stop(ready[0])
        assert not self.guard.holds
        assert not any(map(self.guard.claimants, "abcd"))


TestGuard = Machine.TestCase
TestGuard.settings = settings(max_examples=300, stateful_step_count=40, derandomize=True)
