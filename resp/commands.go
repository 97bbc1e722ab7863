package resp

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"syscall"

	"github.com/filterstore/filterstore"
)

// A command writes one reply, or returns an error and writes none.
type command struct {
	name        string
	least, most int // arguments after the name
	do          func(c *conn, args [][]byte) error
	reach       reach
	traits      traits
	index       int // in counters.commands
}

// reach is the part of the store that a command uses, and so what is locked for it.
type reach uint8

const (
	noStore    reach = iota
	noName           // the store, with nothing locked
	firstName        // the filter that its first argument names
	secondName       // the filter that is named after a subcommand
	everyName        // the filters that its arguments name
	wholeStore       // the list of all filters
)

type traits uint8

const (
	batched    traits = 1 << iota // it joins a run, and is answered with it
	writes                        // it changes the store
	beforeAuth                    // it needs no password
	unqueued                      // it runs at once in a transaction
	alone                         // no other command may use its names meanwhile
)

const many = math.MaxInt

// commands is filled by init, because some commands read it.
var commands = map[string]*command{}

func init() {
	add := func(name string, least, most int, do func(*conn, [][]byte) error, reach reach, traits traits) {
		commands[name] = &command{name, least, most, do, reach, traits, len(commands)}
	}
	add("bf.reserve", 3, many, (*conn).bfReserve, firstName, writes)
	add("bf.add", 2, 2, inRun(&bfAdd, oneFlag), firstName, batched|writes)
	add("bf.madd", 2, many, inRun(&bfAdd, flagList), firstName, batched|writes)
	add("bf.insert", 3, many, (*conn).bfInsert, firstName, batched|writes)
	add("bf.exists", 2, 2, inRun(&lookUp, oneFlag), firstName, batched)
	add("bf.mexists", 2, many, inRun(&lookUp, flagList), firstName, batched)
	add("bf.info", 1, 2, (*conn).bfInfo, firstName, 0)
	add("bf.card", 1, 1, (*conn).bfCard, firstName, 0)
	add("bf.scandump", 2, 2, scanDump(filterstore.Bloom), firstName, 0)
	add("bf.loadchunk", 3, 3, loadChunk(filterstore.Bloom), firstName, writes|alone)

	add("cf.reserve", 2, many, (*conn).cfReserve, firstName, writes)
	add("cf.add", 2, 2, inRun(&cfAdd, oneFlag), firstName, batched|writes)
	add("cf.addnx", 2, 2, inRun(&cfAddNX, oneFlag), firstName, batched|writes)
	add("cf.insert", 3, many, (*conn).cfInsert, firstName, writes)
	add("cf.insertnx", 3, many, (*conn).cfInsertNX, firstName, writes)
	add("cf.exists", 2, 2, inRun(&lookUp, oneFlag), firstName, batched)
	add("cf.mexists", 2, many, inRun(&lookUp, flagList), firstName, batched)
	add("cf.del", 2, 2, inRun(&cfDel, oneFlag), firstName, batched|writes)
	add("cf.count", 2, 2, (*conn).cfCount, firstName, 0)
	add("cf.info", 1, 1, (*conn).cfInfo, firstName, 0)
	add("cf.scandump", 2, 2, scanDump(filterstore.Counting), firstName, 0)
	add("cf.loadchunk", 3, 3, loadChunk(filterstore.Counting), firstName, writes|alone)

	add("exists", 1, many, (*conn).exists, everyName, 0)
	add("touch", 1, many, (*conn).exists, everyName, 0)
	add("del", 1, many, (*conn).del, everyName, writes)
	add("unlink", 1, many, (*conn).del, everyName, writes)
	add("rename", 2, 2, (*conn).rename, everyName, writes)
	add("renamenx", 2, 2, (*conn).renameNX, everyName, writes)
	add("type", 1, 1, (*conn).typeOf, firstName, 0)
	add("memory", 1, many, (*conn).memoryUsage, secondName, 0)
	add("keys", 1, 1, (*conn).keys, wholeStore, 0)
	add("scan", 1, many, (*conn).scan, wholeStore, 0)
	add("dbsize", 0, 0, (*conn).dbSize, wholeStore, 0)

	for name, form := range map[string]timeForm{"expire": inSeconds, "pexpire": inMilliseconds, "expireat": atSecond, "pexpireat": atMillisecond} {
		add(name, 2, many, expire(name, form), firstName, writes)
	}
	for name, form := range map[string]timeForm{"ttl": inSeconds, "pttl": inMilliseconds, "expiretime": atSecond, "pexpiretime": atMillisecond} {
		add(name, 1, 1, timeToLive(form), firstName, 0)
	}
	add("persist", 1, 1, (*conn).persist, firstName, writes)

	add("multi", 0, 0, (*conn).multi, noStore, unqueued)
	add("exec", 0, 0, (*conn).exec, noStore, unqueued)
	add("discard", 0, 0, (*conn).discard, noStore, unqueued)
	add("unwatch", 0, 0, (*conn).unwatch, noStore, 0)

	add("hello", 0, many, (*conn).hello, noStore, beforeAuth)
	add("auth", 1, 2, (*conn).auth, noStore, beforeAuth)
	add("quit", 0, many, (*conn).quit, noStore, beforeAuth|unqueued)
	add("reset", 0, 0, (*conn).reset, noStore, beforeAuth|unqueued)
	add("ping", 0, 1, (*conn).ping, noStore, 0)
	add("echo", 1, 1, (*conn).ping, noStore, 0)
	add("select", 1, 1, (*conn).selectDB, noStore, 0)
	add("client", 1, many, (*conn).client, noStore, 0)

	add("info", 0, many, (*conn).info, noName, 0)
	add("command", 0, many, (*conn).command, noStore, 0)
	add("config", 1, many, (*conn).config, noStore, 0)
	add("module", 1, many, (*conn).module, noStore, 0)
	add("slowlog", 1, many, (*conn).slowLog, noStore, 0)
	add("latency", 1, many, (*conn).latency, noStore, 0)
	add("time", 0, 0, (*conn).time, noStore, 0)
	add("cluster", 1, many, (*conn).noCluster, noStore, 0)
	add("readonly", 0, 0, (*conn).noCluster, noStore, 0)
	add("readwrite", 0, 0, (*conn).noCluster, noStore, 0)
}

// replyError is an error in the exact words of its reply.
type replyError string

func (e replyError) Error() string { return string(e) }

const (
	errNoAuth      replyError = "NOAUTH Authentication required."
	errWrongType   replyError = "WRONGTYPE Operation against a key holding the wrong kind of value"
	errReadOnly    replyError = "READONLY You can't write against a read only replica."
	errOutOfMemory replyError = "OOM the memory for large requests is all in use; try again, or send fewer items at once"
	errMissing     replyError = "ERR not found"
	errSyntax      replyError = "ERR syntax error"
	errNotInteger  replyError = "ERR value is not an integer or out of range"
)

func errArity(name string) error {
	return replyError("ERR wrong number of arguments for '" + name + "' command")
}

// named is the command that a word names. A pipeline repeats one word, so the last is kept.
type named struct {
	word, name []byte   // as it was sent, and in lower case
	command    *command // nil if there is none
}

func (n *named) find(word []byte) *command {
	const longest = 16 // longer than any name, so a word that is cut short matches none
	word = word[:min(len(word), longest)]
	if bytes.Equal(word, n.word) {
		return n.command
	}
	n.word, n.name = append(n.word[:0], word...), n.name[:0]
	for _, b := range word {
		if 'A' <= b && b <= 'Z' {
			b += 'a' - 'A'
		}
		n.name = append(n.name, b)
	}
	n.command = commands[string(n.name)]
	return n.command
}

// execute runs, queues or refuses one request.
func (c *conn) execute(words [][]byte) {
	cmd, args := c.named.find(words[0]), words[1:]
	var refusal error
	switch {
	case !c.admitted && (cmd == nil || cmd.traits&beforeAuth == 0):
		refusal = errNoAuth
	case cmd == nil:
		refusal = errUnknown(words)
	case len(args) < cmd.least || len(args) > cmd.most:
		refusal = errArity(cmd.name)
	case c.transaction != nil && cmd.traits&unqueued == 0:
		refusal = c.queue(cmd, args)
	default:
		c.dispatch(cmd, args)
	}
	if refusal != nil {
		c.retally(nil)
		c.abortTransaction()
		c.fail(refusal)
	}
}

// dispatch runs a command whose number of arguments has been checked.
func (c *conn) dispatch(cmd *command, args [][]byte) {
	if cmd != c.tally.command {
		c.retally(cmd) // which finishes the run of the command before
	}
	c.tally.calls++
	var err error
	if cmd.reach == noStore || cmd.traits&batched != 0 { // a run enters the store by itself
		err = cmd.do(c, args)
	} else {
		err = c.doInStore(cmd, args)
	}
	if err != nil {
		c.finishRun()
		c.fail(err)
	}
}

func (c *conn) doInStore(cmd *command, args [][]byte) error {
	// No other client may see a change of several names half done.
	changesSeveral := cmd.traits&writes != 0 && cmd.reach == everyName && len(args) > 1
	stripes, exclusive := c.stripesFor(cmd, args), changesSeveral || cmd.traits&alone != 0
	if err := c.enter(stripes, exclusive); err != nil {
		return err
	}
	defer c.leave(stripes, exclusive)
	return cmd.do(c, args)
}

func (s *Server) stripesFor(cmd *command, args [][]byte) stripeSet {
	switch {
	case cmd.reach == firstName:
		return s.locks.stripesOf(args[0])
	case cmd.reach == secondName && len(args) > 1:
		return s.locks.stripesOf(args[1])
	case cmd.reach == everyName:
		return s.locks.stripesOf(args...)
	case cmd.reach == wholeStore:
		return allStripes
	}
	return 0
}

// fail replies with an error, of this package or of the store.
func (c *conn) fail(err error) {
	c.counters.errors.Add(1)
	if cmd := c.tally.command; cmd != nil {
		c.counters.commands[cmd.index].failed.Add(1)
	}
	_, worded := errors.AsType[replyError](err)
	_, system := errors.AsType[syscall.Errno](err)
	switch {
	case worded:
		c.out.error(err.Error())
	case errors.Is(err, filterstore.ErrReadOnly):
		c.out.error(string(errReadOnly))
	case system || errors.Is(err, filterstore.ErrCorrupt):
		c.log("a command failed", err)
		fallthrough
	default:
		c.out.error("ERR " + err.Error())
	}
}

// maxShown is the most bytes of a user's word that an error quotes.
const maxShown = 128

func shown(word []byte) string { return string(word[:min(len(word), maxShown)]) }

// is reports whether word is a keyword, in any case.
func is(word []byte, keyword string) bool {
	return len(word) == len(keyword) && bytes.EqualFold(word, []byte(keyword))
}

// integer reads a number as strictly as Redis: no plus sign and no leading zero.
func integer(word []byte) (n int64, ok bool) {
	text := shown(word)
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil && strconv.FormatInt(n, 10) == text
}
