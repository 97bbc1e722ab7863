package resp

import (
	"strings"
	"testing"

	"github.com/filterstore/filterstore"
)

const (
	wrongType = "-WRONGTYPE Operation against a key holding the wrong kind of value"
	bloomFull = "-ERR non scaling filter is full"
)

func arity(name string) string { return "-ERR wrong number of arguments for '" + name + "' command" }

// A script is commands and their replies. AYE, NAY and NULL stand for each
// protocol's own, and " | " parts a reply in RESP2 from that in RESP3.
type script [][2]string

func (s script) run(t *testing.T, prepare func(*fixture)) {
	t.Parallel()
	for i, spelling := range []*strings.Replacer{
		strings.NewReplacer("AYE", ":1", "NAY", ":0", "NULL", "$-1"),
		strings.NewReplacer("AYE", "#t", "NAY", "#f", "NULL", "_"),
	} {
		t.Run([]string{"RESP2", "RESP3"}[i], func(t *testing.T) {
			f := start(t, Options{})
			if prepare != nil {
				prepare(f)
			}
			c := f.dial()
			if i == 1 {
				c.expect("HELLO 3", "%7 …")
			}
			for _, step := range s {
				forms := strings.Split(step[1], " | ")
				c.expect(step[0], spelling.Replace(forms[i%len(forms)]))
			}
		})
	}
}

func TestBloomReplies(t *testing.T) {
	script{
		{"BF.EXISTS b a", "NAY"},
		{"BF.MEXISTS b a c", "*2 NAY NAY"},
		{"BF.CARD b", ":0"},
		{"BF.INFO b bogus", "-ERR not found"},
		{"BF.INSERT b NOCREATE ITEMS a", "-ERR not found"},
		{"EXISTS b", ":0"},
		{"bf.add b a", "AYE"},
		{"Bf.Add b a", "NAY"},
		{"BF.MADD b a c c ", "*4 NAY AYE NAY AYE"}, // the last item is empty
		{"BF.MEXISTS b a z ", "*3 AYE NAY AYE"},
		{"BF.CARD b", ":3"},
		{"BF.INFO b", "*10 +Capacity :100 +Size :… +Number of filters :1 +Number of items inserted :3 +Expansion rate :2 | " +
			"%5 +Capacity :100 +Size :… +Number of filters :1 +Number of items inserted :3 +Expansion rate :2"},
		{"BF.INFO b items", "*1 :3 | %1 +Number of items inserted :3"},
		{"BF.INFO b bogus", "-Invalid information value"},
		{"BF.INFO b SIZE ITEMS", arity("bf.info")},
		{"BF.ADD b", arity("bf.add")},
		{"BF.ADD b a c", arity("bf.add")},
		{"BF.MEXISTS b", arity("bf.mexists")},

		{"BF.RESERVE b 0.01 100", "-ERR item exists"},
		{"BF.RESERVE b 0.01", arity("bf.reserve")},
		{"BF.RESERVE b 0.01 1 a b c d", arity("bf.reserve")},
		{"BF.RESERVE b nan x", "-ERR bad error rate"},
		{"BF.RESERVE b inf x", "-ERR error rate must be in the range (0.000000, 1.000000)"},
		{"BF.RESERVE b 0 1", "-ERR error rate must be in the range (0.000000, 1.000000)"},
		{"BF.RESERVE b 0.1 +5", "-ERR bad capacity"},
		{"BF.RESERVE b 0.1 05", "-ERR bad capacity"},
		{"BF.RESERVE b 0.1 1.5", "-ERR bad capacity"},
		{"BF.RESERVE b 0.1 0", "-ERR capacity must be in the range [1, …]"},
		{"BF.RESERVE b 0.1 5 EXPANSION", "-ERR no expansion"},
		{"BF.RESERVE b 0.1 5 EXPANSION x", "-ERR bad expansion"},
		{"BF.RESERVE b 0.1 5 EXPANSION 2 NONSCALING", "-Nonscaling filters cannot expand"},
		{"BF.RESERVE b 0.1 5 EXPANSION 32769", "-ERR expansion must be in the range [0, 32768]"},
		{"BF.RESERVE vast 0.01 9223372036854775807", "-ERR …"},
		{"BF.RESERVE vast 1e-300 100", "-ERR …"},
		{"BF.RESERVE large 1e-2 5000000000 ignored", "+OK"},
		{"BF.INFO large CAPACITY", "*1 :5000000000 | %1 +Capacity :5000000000"},
		{"BF.RESERVE expansion 0.9 10", "+OK"},

		{"BF.RESERVE w 0.01 10 TTL", "-ERR TTL needs a number of seconds above 0"},
		{"BF.RESERVE w 0.01 10 TTL 1d", "-ERR TTL needs a number of seconds above 0"},
		{"BF.RESERVE w 0.01 10 KEYS", "-ERR KEYS needs a key type…"},
		{"BF.RESERVE w 0.01 10 KEYS bogus", "-ERR …"},
		{"BF.RESERVE w 0.01 10 keys caseless EXPANSION 2 ttl 3600", "+OK"},
		{"BF.MADD w Ann ANN", "*2 AYE NAY"},

		{"BF.RESERVE n 0.001 2 NONSCALING", "+OK"},
		{"BF.MADD n a b c a d", "*3 AYE AYE " + bloomFull},
		{"BF.MADD n c a", "*1 " + bloomFull},
		{"BF.ADD n c", bloomFull},
		{"BF.ADD n a", "NAY"},
		{"BF.INFO n EXPANSION", "*1 NULL | %1 +Expansion rate NULL"},

		{"BF.INSERT i c 9 er 0.1 e 3 i a", "*1 AYE"},
		{"BF.INSERT i NOCREATE CAPACITY 50 ITEMS a ITEMS", "*2 NAY AYE"},
		{"BF.INFO i CAPACITY", "*1 :9 | %1 +Capacity :9"},
		{"BF.INSERT j CAPACITY 7 CAPACITY 1 NONSCALING EXPANSION 2 ITEMS a b", "*2 AYE " + bloomFull},
		{"BF.INSERT i CAPACITY 0 ITEMS a", "-Bad capacity"},
		{"BF.INSERT i ERROR 1 ITEMS a", "-Bad error rate"},
		{"BF.INSERT i EXPANSION -1 ITEMS a", "-Bad expansion"},
		{"BF.INSERT i BOGUS ITEMS a", "-Unknown argument received"},
		{"BF.INSERT i NOCREATE BOGUS", "-Unknown argument received"},
		{"BF.INSERT i NOCREATE ITEMS", arity("bf.insert")},
		{"BF.INSERT i NOCREATE CAPACITY", arity("bf.insert")},
		{"BF.INSERT i CAPACITY 5", arity("bf.insert")},
	}.run(t, nil)
}

func TestCuckooReplies(t *testing.T) {
	script{
		{"CF.EXISTS c a", "NAY"},
		{"CF.COUNT c a", ":0"},
		{"CF.DEL c a", "-Not found"},
		{"CF.ADD c a", "AYE"},
		{"CF.ADD c a", "AYE"},
		{"CF.ADDNX c a", "NAY"},
		{"CF.ADDNX c b", "AYE"},
		{"CF.COUNT c a", ":2"},
		{"CF.MEXISTS c a z b", "*3 AYE NAY AYE"},
		{"CF.DEL c a", "AYE"},
		{"CF.EXISTS c a", "AYE"},
		{"CF.DEL c a", "AYE"},
		{"CF.DEL c a", "NAY"},
		{"CF.DEL c b", "AYE"},
		{"TYPE c", "+MBbloomCF"},

		{"CF.RESERVE c 100", "-ERR item exists"},
		{"CF.RESERVE c 100 BUCKETSIZE", arity("cf.reserve")},
		{"CF.RESERVE c x", "-Bad capacity"},
		{"CF.RESERVE c 100 BUCKETSIZE x MAXITERATIONS x", "-Couldn't parse MAXITERATIONS"},
		{"CF.RESERVE c 100 MAXITERATIONS 0", "-MAXITERATIONS: value must be in the range [1, 65535]"},
		{"CF.RESERVE c 100 BUCKETSIZE x", "-Couldn't parse BUCKETSIZE"},
		{"CF.RESERVE c 100 BUCKETSIZE 256", "-BUCKETSIZE: value must be in the range [1, 255]"},
		{"CF.RESERVE c 100 EXPANSION x", "-Couldn't parse EXPANSION"},
		{"CF.RESERVE c 100 EXPANSION -1", "-EXPANSION: value must be in the range [0, 32768]"},
		{"CF.RESERVE c 3", "-Capacity must be in the range [2 * BUCKETSIZE, …]"},
		{"CF.RESERVE two 2 bucketsize 1 expansion 0 unknown pair", "+OK"},
		{"CF.ADD two a", "AYE"},
		{"CF.ADDNX two b", "AYE"},
		{"CF.ADD two c", "-Filter is full"},
		{"CF.ADDNX two c", "-Filter is full"},
		{"CF.INSERT two ITEMS c", "*1 :-1 | *1 #f"},
		{"CF.INSERTNX two ITEMS c a", "*2 :-1 :0"},

		{"CF.INFO i", "-ERR not found"},
		{"CF.INSERT i NOCREATE ITEMS a", "-ERR not found"},
		{"CF.INSERT i CAPACITY 0 ITEMS a", "-Bad capacity"},
		{"CF.INSERT i BOGUS ITEMS a", "-Unknown argument received"},
		{"CF.INSERT i NOCREATE ITEMS", arity("cf.insert")},
		{"CF.INSERTNX i CAPACITY 5", arity("cf.insertnx")},
		{"CF.INSERT i CAPACITY 50 ITEMS a a b", "*3 AYE AYE AYE"},
		{"CF.INSERTNX i NOCREATE ITEMS a c c", "*3 :0 :1 :0"},
		{"CF.COUNT i a", ":2"},
		{"CF.INFO i", "… +Number of buckets :25 +Number of filters :1 +Number of items inserted :4 +Number of items deleted :0 " +
			"+Bucket size :2 +Expansion rate :1 +Max iterations :20"},
		{"CF.RESERVE numbers 100 KEYS int", "+OK"},
		{"CF.INSERT numbers ITEMS 7 seven", "-ERR …"},
		{"CF.EXISTS numbers 7", "NAY"},
	}.run(t, nil)
}

func TestKindsAndNames(t *testing.T) {
	script{
		{"BF.ADD b a", "AYE"},
		{"CF.ADD c/d a", "AYE"},
		{"BF.RESERVE c/d 0.01 10", wrongType},
		{"BF.ADD c/d a", wrongType},
		{"BF.MADD c/d a b", wrongType},
		{"BF.INSERT c/d NOCREATE ITEMS a", wrongType},
		{"BF.INFO c/d", wrongType},
		{"BF.CARD c/d", wrongType},
		{"CF.RESERVE b 10", wrongType},
		{"CF.ADD b a", wrongType},
		{"CF.ADDNX b a", wrongType},
		{"CF.DEL b a", "-Not found"},
		// RedisBloom says "absent" to these three.
		{"BF.EXISTS c/d a", "AYE"},
		{"CF.EXISTS b a", "AYE"},
		{"CF.COUNT b a", ":1"},

		{"BF.MADD exact 7 007 8", "*3 AYE NAY AYE"},
		{"CF.DEL exact 8", "AYE"},
		{"BF.MEXISTS exact 7 8", "*2 AYE NAY"},
		{"BF.MEXISTS exact 7 seven", "-ERR …"},
		{"BF.MADD exact 9 nine", "-ERR …"},
		{"BF.EXISTS exact 9", "NAY"},
		{"BF.ADD line\r\n+OK a", "-ERR …"},

		{"TYPE b", "+MBbloom--"},
		{"TYPE z", "+none"},
		{"SCAN 0 COUNT 1", "*2 $1 0 *3 $1 b $3 c/d $5 exact"},
		{"SCAN 0 MATCH c*", "*2 $1 0 *1 $3 c/d"},
		{"SCAN 0 MATCH [^c]* TYPE mbbloom--", "*2 $1 0 *2 $1 b $5 exact"},
		{"SCAN 0 MATCH", "-ERR syntax error"},
		{"SCAN x", "-ERR invalid cursor"},
		{"INFO keyspace", "$… # Keyspace\r\ndb0:keys=3,expires=0,avg_ttl=0\r\n"},
		{"CF.INFO b", wrongType},
		{"CF.INSERT b ITEMS a", wrongType},
		{"MEMORY USAGE b SAMPLES 0", ":…"},
		{"MEMORY USAGE z", "NULL"},
		{"EXISTS b b z", ":2"},
		{"DEL b b z c/d", ":2"},
		{"BF.EXISTS b a", "NAY"},
		{"CF.ADD b a", "AYE"},
	}.run(t, func(f *fixture) { f.create("exact", filterstore.Config{Kind: filterstore.Exact}) })
}

func TestConnectionReplies(t *testing.T) {
	const hello = " $6 server $5 redis $7 version $5 8.8.0 $5 proto :… $2 bf $3 ver :80800 $4 path $0  $4 args *0"
	script{
		{"HELLO", "*14" + hello + " | %7" + hello},
		{"HELLO 4", "-NOPROTO unsupported protocol version"},
		{"HELLO x", "-ERR Protocol version is not an integer or out of range"},
		{"PING", "+PONG"},
		{"PING x", "$1 x"},
		{"SELECT 0", "+OK"},
		{"SELECT 99", "-ERR DB index is out of range"},
		{"CLIENT GETNAME", "NULL"},
		{"CLIENT SETNAME x", "+OK"},
		{"CLIENT GETNAME", "$1 x"},
		{"CLIENT ID", ":1"},
		{"client setinfo LIB-NAME x", "+OK"},
		{"CLIENT MAINT_NOTIFICATIONS ON", "-ERR unknown subcommand 'MAINT_NOTIFICATIONS'…"},
		{"AUTH x", "-ERR AUTH <password> called without…"},
		{"NOPE a b", "-ERR unknown command 'NOPE', with args beginning with: 'a' 'b' "},
		{"NOPE\r\n+OK", "-ERR unknown command 'NOPE  +OK'…"},
		{"SADD s a", "-ERR unknown command 'SADD': add items to a filter with BF.ADD…"},
		{"topk.add s a", "-ERR unknown command 'topk.add': this is filterstore…"},
		{"CLIENT INFO", "$… db=0 user=default\n"},
		{"CONFIG GET MAXM*y databases", "*6 $9 databases $1 1 $9 maxmemory $1 0 $16 maxmemory-policy $10 noeviction | %3 …"},
		{"CONFIG SET maxmemory 1", "-ERR unknown subcommand 'SET'…"},
		{"COMMAND INFO del nope", "*2 *10 $3 del :-2 *1 +write :1 :-1 :1 *0 *0 *0 *0 NULL"},
		{"CLUSTER SLOTS", "-ERR This instance has cluster support disabled"},
		{"MULTI", "+OK"},
		{"BF.ADD b a", "+QUEUED"},
		{"RESET", "+RESET"},
		{"CLIENT GETNAME", "$-1"},
		{"EXEC", "-ERR EXEC without MULTI"},
		{"HELLO 2", "*14" + hello},
		{"BF.EXISTS b a", ":0"},
		{"QUIT", "+OK"},
	}.run(t, nil)
}
