"""Uses redis-py, with its defaults, on the server whose URL is the argument."""
import sys

import redis


def check(got, want):
    assert got == want, f"got {got!r}; want {want!r}"


r = redis.Redis.from_url(sys.argv[1])
check(r.bf().create("b", 0.001, 1000), True)
check(r.bf().madd("b", "a", "a"), [1, 0])
check(r.bf().mexists("b", "a", "z"), [1, 0])
check(r.bf().info("b").insertedNum, 1)
check(r.cf().insert("c", ["a", "a"]), [1, 1])
check(r.cf().insertnx("c", ["a", "b"]), [0, 1])
check(r.cf().info("c").insertedNum, 3)

pipe = r.pipeline()  # a transaction, by default
pipe.execute_command("BF.ADD", "b", "t")
pipe.expire("b", 3600)
pipe.execute_command("BF.EXISTS", "b", "t")
check(pipe.execute(), [1, True, 1])
check(3000 < r.ttl("b") <= 3600, True)

check(r.rename("b", "d"), True)
check(list(r.scan_iter("[c-d]")), [b"c", b"d"])
check(r.info()["db0"]["keys"], 2)
check(r.memory_usage("c") > 0, True)
check(r.unlink("c", "d"), 2)
check(r.dbsize(), 0)
print("done")
