package resp

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"syscall"

	"github.com/filterstore/filterstore"
)

// A command writes one reply, or returns an error and writes none.
type command struct {
	least, most int // arguments after the name
	do          func(c *conn, args [][]byte) error
	traits      traits
}

type traits uint8

const (
	batched    traits = 1 << iota // it joins a run, and is answered with it
	beforeAuth                    // it needs no password
)

const many = math.MaxInt

var commands = map[string]*command{
	"bf.reserve": {3, 6, (*conn).bfReserve, 0},
	"bf.add":     {2, 2, inRun(&bfAdd, oneFlag), batched},
	"bf.madd":    {2, many, inRun(&bfAdd, flagList), batched},
	"bf.insert":  {3, many, (*conn).bfInsert, batched},
	"bf.exists":  {2, 2, inRun(&lookUp, oneFlag), batched},
	"bf.mexists": {2, many, inRun(&lookUp, flagList), batched},
	"bf.info":    {1, 2, (*conn).bfInfo, 0},
	"bf.card":    {1, 1, (*conn).bfCard, 0},

	"cf.reserve": {2, many, (*conn).cfReserve, 0},
	"cf.add":     {2, 2, inRun(&cfAdd, oneFlag), batched},
	"cf.addnx":   {2, 2, inRun(&cfAddNX, oneFlag), batched},
	"cf.exists":  {2, 2, inRun(&lookUp, oneFlag), batched},
	"cf.mexists": {2, many, inRun(&lookUp, flagList), batched},
	"cf.del":     {2, 2, inRun(&cfDel, oneFlag), batched},
	"cf.count":   {2, 2, (*conn).cfCount, 0},

	"exists": {1, many, (*conn).exists, 0},
	"del":    {1, many, (*conn).del, 0},
	"type":   {1, 1, (*conn).typeOf, 0},
	"scan":   {1, many, (*conn).scan, 0},

	"hello":  {0, many, (*conn).hello, beforeAuth},
	"auth":   {1, 2, (*conn).auth, beforeAuth},
	"quit":   {0, many, (*conn).quit, beforeAuth},
	"ping":   {0, 1, (*conn).ping, 0},
	"echo":   {1, 1, (*conn).ping, 0},
	"select": {1, 1, (*conn).selectDB, 0},
	"client": {1, many, (*conn).client, 0},
	"info":   {0, many, (*conn).info, 0},
	"multi":  {0, 0, (*conn).multi, 0},
}

// replyError is an error in the exact words of its reply.
type replyError string

func (e replyError) Error() string { return string(e) }

const (
	errNoAuth     replyError = "NOAUTH Authentication required."
	errWrongType  replyError = "WRONGTYPE Operation against a key holding the wrong kind of value"
	errMissing    replyError = "ERR not found"
	errSyntax     replyError = "ERR syntax error"
	errNotInteger replyError = "ERR value is not an integer or out of range"
)

func errArity(name string) error {
	return replyError("ERR wrong number of arguments for '" + name + "' command")
}

// named is the command that a word names. A pipeline repeats one word, so the last is kept.
type named struct {
	word, name []byte   // as it was sent, and in lower case
	command    *command // nil if there is none
}

func (n *named) find(word []byte) {
	const longest = 16 // longer than any name, so a word that is cut short matches none
	if word = word[:min(len(word), longest)]; bytes.Equal(word, n.word) {
		return
	}
	n.word, n.name = append(n.word[:0], word...), n.name[:0]
	for _, b := range word {
		if 'A' <= b && b <= 'Z' {
			b += 'a' - 'A'
		}
		n.name = append(n.name, b)
	}
	n.command = commands[string(n.name)]
}

func (c *conn) execute(words [][]byte) {
	c.named.find(words[0])
	cmd, name, args := c.named.command, c.named.name, words[1:]
	var err error
	switch {
	case !c.admitted && (cmd == nil || cmd.traits&beforeAuth == 0):
		err = errNoAuth
	case c.inMulti && string(name) != "quit":
		err = c.refuseInMulti(string(name))
	case cmd == nil:
		err = errUnknown(words)
	case len(args) < cmd.least || len(args) > cmd.most:
		err = errArity(string(name))
	default:
		if cmd.traits&batched == 0 {
			c.finishRun()
		}
		err = cmd.do(c, args)
	}
	if err != nil {
		c.finishRun()
		c.fail(err)
	}
}

// fail replies with an error, of this package or of the store.
func (c *conn) fail(err error) {
	_, worded := errors.AsType[replyError](err)
	_, system := errors.AsType[syscall.Errno](err)
	switch {
	case worded:
		c.out.error(err.Error())
	case errors.Is(err, filterstore.ErrReadOnly):
		c.out.error("READONLY You can't write against a read only replica.")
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

func errUnknown(words [][]byte) error {
	var args strings.Builder
	for _, word := range words[1:] {
		if args.Len() >= maxShown {
			break
		}
		fmt.Fprintf(&args, "'%s' ", shown(word))
	}
	return replyError(fmt.Sprintf("ERR unknown command '%s', with args beginning with: %s", shown(words[0]), &args))
}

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
