"""The guard's decisions for random events, judged by a model of who has touched what."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from launcher.live.guard.decide import Actor, Call, Guard, Obstacle, Ruling

NAMES = [f"/d/{name}" for name in "abcd"]
PLANNED = NAMES[1:3]
PATHS = st.sampled_from(NAMES)


class Files:
    """One directory, with a plan that makes two of its files. A file's version is the number of writes granted."""

    def __init__(self):
        self.versions = dict.fromkeys(NAMES[:2], 1)
        self.seen = {}
        self.due = set(PLANNED)

    def exists(self, path):
        return path in self.versions

    def has_read(self, actor, path):
        return (actor, path) in self.seen

    def changed_since_read(self, actor, path):
        return self.seen.get((actor, path), self.versions.get(path)) != self.versions.get(path)

    def is_empty(self, path):
        return path not in self.versions

    def is_cache(self, path):
        return False

    def is_declared(self, path):
        return path in PLANNED

    def is_in_roots(self, path):
        return True

    def shows_in_listing(self, call, path, writer):
        return True

    def obstacle(self, call, path):
        return Obstacle("due", path) if path in self.due and call.access != "write" else None

    def listing_obstacle(self, call, begun):
        return next((Obstacle("due", path) for path in sorted(self.due - call.ignored) if path not in begun), None)


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.files = Files()
        self.guard = Guard(self.files)
        self.actors = []
        self.waiting = []
        self.writes = set()

    def free(self):
        return [actor for actor in self.actors if all(call.actor is not actor for call in self.waiting)]

    def held_for_due(self):
        return [call for call in self.waiting if call.obstacle.reason == "due"]

    def strangers(self, actor):
        return [other for other in self.actors if other not in actor.lineage() and actor not in other.lineage()]

    def rivals(self, actor):
        return [other for other in self.strangers(actor) if not other.locks & actor.locks]

    def ask(self, call):
        self.waiting.append(call)
        self.take(self.guard.ask(call))

    def take(self, decisions):
        refused = []
        for call, ruling in decisions:
            if ruling is Ruling.HOLD:
                continue
            self.waiting.remove(call)
            if ruling is Ruling.REFUSE:
                assert call.access != "list", "a listing was refused"
                refused.append(call.actor)
            else:
                self.perform(call, forced=ruling is not Ruling.GRANT)
        for actor in refused:
            self.stop(actor)

    def perform(self, call, forced):
        actor, path, files = call.actor, call.path, self.files
        others = self.rivals(actor)
        if call.access == "read":
            assert not any((other, path) in self.writes for other in others), "a wet read"
            is_begun = any(path in other.claimed for other in self.actors)
            assert path not in files.due or is_begun, "a stale read"
            if files.exists(path):
                files.seen[actor, path] = files.versions[path]
        elif call.access == "list" and not forced and not actor.claimed:
            assert not any((other, name) in self.writes for other in others for name in set(NAMES) - call.ignored)
        elif call.access == "write":
            if not forced and (actor, path) not in self.writes:
                assert not any(files.has_read(other, path) and path not in other.overwritten for other in others)
            files.versions[path] = files.versions.get(path, 0) + 1
            self.writes.add((actor, path))

    def stop(self, actor):
        for child in list(actor.children):
            self.stop(child)
        if actor in self.actors:
            self.actors.remove(actor)
            self.waiting = [call for call in self.waiting if call.actor is not actor]
            self.files.due -= actor.claimed
            self.take(self.guard.end(actor))
            self.take(self.guard.review(self.held_for_due()))

    @precondition(lambda self: len(self.actors) < 6)
    @rule(declared=st.lists(PATHS, max_size=2, unique=True), data=st.data())
    def start(self, declared, data):
        actor = Actor(declared=declared, parent=data.draw(st.sampled_from([None, None, *self.free()])))
        self.actors.append(actor)
        self.ask(Call(actor, "start"))

    @precondition(lambda self: self.free())
    @rule(access=st.sampled_from(["read", "write", "lookup", "list"]), path=PATHS, data=st.data())
    def touch(self, access, path, data):
        self.ask(Call(data.draw(st.sampled_from(self.free())), access, "/d" if access == "list" else path))

    @precondition(lambda self: self.free())
    @rule(data=st.data())
    def lock(self, data):
        self.take(self.guard.lock(data.draw(st.sampled_from(self.free())), "/lock"))

    @precondition(lambda self: self.held_for_due())
    @rule(data=st.data())
    def find_a_running_prerequisite(self, data):
        hold = data.draw(st.sampled_from(self.held_for_due()))
        self.take(self.guard.wait_behind(hold, [data.draw(st.sampled_from(self.actors))]))

    @precondition(lambda self: self.held_for_due())
    @rule(data=st.data())
    def stall(self, data):
        self.take(self.guard.give_up(data.draw(st.sampled_from(self.held_for_due()))))

    @precondition(lambda self: self.actors)
    @rule(data=st.data())
    def kill(self, data):
        self.stop(data.draw(st.sampled_from(self.actors)))

    @invariant()
    def every_unanswered_call_is_held_for_a_due_rule_or_a_living_stranger(self):
        assert set(self.waiting) == set(self.guard.holds)
        for hold in self.waiting:
            assert hold.blockers or hold.obstacle.path in self.files.due
            assert set(hold.blockers) <= set(self.strangers(hold.actor))

    def teardown(self):
        """Whatever the state, ending the free actors and the stalls must release everyone."""
        while self.actors:
            if ready := [actor for actor in self.free() if not actor.children]:
                self.stop(ready[0])
                continue
            stalled = [hold for hold in self.held_for_due() if not set(hold.behind) & set(self.actors)]
            assert stalled, "a deadlock"
            self.take(self.guard.give_up(stalled[0]))
        assert not self.guard.holds
        assert not any(map(self.guard.claimants, NAMES))


TestGuard = Machine.TestCase
TestGuard.settings = settings(max_examples=300, stateful_step_count=40, derandomize=True)
