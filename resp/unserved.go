package resp

import (
	"fmt"
	"slices"
	"strings"
)

// alternatives says what to use in place of the Redis commands that are not served.
// A name that ends in a dot stands for all commands of a module.
var alternatives = []struct{ commands, advice string }{
	{"sadd setbit setnx pfadd", "add items to a filter with BF.ADD or BF.MADD, which answer 1 for a new item"},
	{"sismember smismember getbit", "look items up with BF.EXISTS or BF.MEXISTS"},
	{"srem", "remove items with CF.DEL, from a filter that CF.RESERVE or CF.ADD has made"},
	{"scard pfcount bitcount", "count a filter's items with BF.CARD or CF.INFO"},
	{"smembers sscan spop srandmember", "a filter does not keep its items; 'filterstore dump' lists an exact one"},
	{"sunion sunionstore sinter sinterstore sdiff sdiffstore pfmerge bitop", "use 'filterstore union', 'intersect' or 'subtract'"},
	{"watch", "use MULTI without it; BF.ADD and CF.ADDNX check and add in one step"},
	{"eval evalsha eval_ro evalsha_ro script fcall fcall_ro function", "there are no scripts; use MULTI and EXEC"},
	{"flushall flushdb", "list filters with KEYS, and delete them with DEL"},
	{"save bgsave bgrewriteaof lastsave wait waitaof", "every change is saved as it is made; copy a store with 'filterstore backup'"},
	{"dump restore copy migrate", "copy a filter with BF.SCANDUMP and BF.LOADCHUNK, or with 'filterstore export' and 'import'"},
	{"replicaof slaveof sync psync replconf failover sentinel", "run 'filterstore serve' with --read-only or --standby on the same store"},
	{"move swapdb", "there is one database; use RENAME, or a server for each store"},
	{"randomkey", "use SCAN"},
	{"object debug bf.debug cf.debug", "use BF.INFO, CF.INFO or MEMORY USAGE"},
	{"cf.compact", "the store compacts its filters by itself"},
	{"monitor", "use INFO, or the server's --metrics"},
	{"acl", "there is one user, with the password of --password-file or FILTERSTORE_PASSWORD"},
	{"shutdown", "stop the server with SIGTERM"},
	{
		`get set setex psetex getset getdel getex getrange setrange mget mset msetnx append strlen incr incrby incrbyfloat decr decrby
		bitfield bitfield_ro bitpos hset hsetnx hget hmset hmget hgetall hdel hexists hincrby hkeys hvals hlen hscan
		lpush rpush lpop rpop blpop brpop lrange llen lindex lrem lset ltrim lmove smove sort
		zadd zrem zscore zcard zcount zrange zrangebyscore zrevrange zrank zincrby zscan geoadd geosearch
		xadd xread xreadgroup xrange xlen xgroup xack publish subscribe psubscribe ssubscribe unsubscribe punsubscribe pubsub
		json. ft. ts. cms. topk. tdigest.`,
		"this is filterstore, which holds only filters; use BF.ADD and BF.EXISTS here, and Redis for other data",
	},
}

// errUnknown is the error for a command that is not served. It starts with
// Redis's own words, by which clients tell that they must do without it.
func errUnknown(words [][]byte) error {
	given := shown(words[0])
	name := strings.ToLower(given)
	module := name[:strings.IndexByte(name, '.')+1]
	for _, a := range alternatives {
		if names := strings.Fields(a.commands); slices.Contains(names, name) || slices.Contains(names, module) {
			return replyError(fmt.Sprintf("ERR unknown command '%s': %s", given, a.advice))
		}
	}
	var args strings.Builder
	for _, word := range words[1:] {
		if args.Len() >= maxShown {
			break
		}
		fmt.Fprintf(&args, "'%s' ", shown(word))
	}
	return replyError(fmt.Sprintf("ERR unknown command '%s', with args beginning with: %s", given, &args))
}

// errSubcommand is the error for a subcommand that is not served, or has the wrong number of arguments.
func errSubcommand(word []byte, advice string) error {
	return replyError(fmt.Sprintf("ERR unknown subcommand '%s', or wrong number of arguments. %s", shown(word), advice))
}
