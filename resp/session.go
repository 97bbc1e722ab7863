package resp

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"time"
)

// The releases whose replies are given. Clients choose their commands by them.
const (
	redisVersion = "8.8.0"
	bloomVersion = 80800
)

const (
	maxWrongPasswords = 5
	maxClientName     = 1024
)

// session is what the commands about the connection itself have set.
type session struct {
	id             int64
	sessionBegan   time.Time
	clientName     string
	admitted       bool
	wrongPasswords int
	closing        bool
}

// startSession puts the connection in the state of a new one.
func (c *conn) startSession() {
	c.sessionBegan, c.clientName, c.out.resp3 = time.Now(), "", false
	c.admitted, c.parser.limit, c.sender.limit = false, firstInput, 0
	if c.options.Password == "" {
		c.admit()
	}
}

// admit lifts the limits on a client that has not authenticated.
func (c *conn) admit() {
	c.admitted, c.parser.limit, c.sender.limit = true, c.options.MaxRequest, int64(c.options.MaxRequest)
}

func (c *conn) reset([][]byte) error {
	c.endTransaction()
	c.startSession()
	c.out.status("RESET")
	return nil
}

func (c *conn) logIn(user, password []byte) error {
	given := sha256.Sum256(password)
	right := subtle.ConstantTimeCompare(given[:], c.password[:]) == 1 || c.options.Password == ""
	if !right || string(user) != "default" {
		c.wrongPasswords++
		c.closing = c.closing || c.wrongPasswords >= maxWrongPasswords
		return replyError("WRONGPASS invalid username-password pair or user is disabled.")
	}
	c.admit()
	return nil
}

// ok replies with OK, unless there is an error to return.
func (c *conn) ok(err error) error {
	if err == nil {
		c.out.status("OK")
	}
	return err
}

// auth is AUTH [user] password.
func (c *conn) auth(args [][]byte) error {
	switch {
	case len(args) == 2:
		return c.ok(c.logIn(args[0], args[1]))
	case c.options.Password == "":
		return replyError("ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?")
	}
	return c.ok(c.logIn([]byte("default"), args[0]))
}

// hello is HELLO [version [AUTH user password] [SETNAME name]].
func (c *conn) hello(args [][]byte) error {
	version := int64(2)
	if c.out.resp3 {
		version = 3
	}
	if len(args) > 0 {
		var ok bool
		if version, ok = integer(args[0]); !ok {
			return replyError("ERR Protocol version is not an integer or out of range")
		}
		if args = args[1:]; version != 2 && version != 3 {
			return replyError("NOPROTO unsupported protocol version")
		}
	}
	name := []byte(c.clientName)
	for len(args) > 0 {
		switch {
		case is(args[0], "auth") && len(args) >= 3:
			if err := c.logIn(args[1], args[2]); err != nil {
				return err
			}
			args = args[3:]
		case is(args[0], "setname") && len(args) >= 2:
			name, args = args[1], args[2:]
		default:
			return replyError("ERR Syntax error in HELLO option") // not quoted: it may be a password
		}
	}
	if !c.admitted {
		return errNoAuth
	}
	if err := c.setName(name); err != nil {
		return err
	}
	out := &c.out
	out.resp3 = version == 3
	out.pairs(7)
	out.bulks("server", "redis", "version", redisVersion, "proto")
	out.integer(version)
	out.bulks("id")
	out.integer(c.id)
	role := "master"
	if c.isReadOnly() {
		role = "replica"
	}
	out.bulks("mode", "standalone", "role", role, "modules")
	c.listModules()
	return nil
}

func (c *conn) setName(name []byte) error {
	if len(name) > maxClientName || bytes.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return replyError("ERR Client names cannot contain spaces, newlines or special characters, or pass 1024 bytes.")
	}
	c.clientName = string(name)
	return nil
}

func (c *conn) client(args [][]byte) error {
	switch sub, n := args[0], len(args)-1; {
	case is(sub, "setname") && n == 1:
		return c.ok(c.setName(args[1]))
	case is(sub, "setinfo") && n == 2, (is(sub, "no-evict") || is(sub, "no-touch")) && n == 1:
		c.out.status("OK")
	case is(sub, "id") && n == 0:
		c.out.integer(c.id)
	case is(sub, "getname") && n == 0 && c.clientName == "":
		c.out.null()
	case is(sub, "getname") && n == 0:
		c.out.bulks(c.clientName)
	case is(sub, "info") && n == 0:
		c.out.bulks(fmt.Sprintf("id=%d addr=%s laddr=%s name=%s age=%d db=0 user=default\n",
			c.id, c.socket.RemoteAddr(), c.socket.LocalAddr(), c.clientName, time.Since(c.sessionBegan)/time.Second))
	default:
		return errSubcommand(sub, "Try CLIENT ID, INFO, GETNAME, SETNAME or SETINFO.")
	}
	return nil
}

func (c *conn) quit([][]byte) error {
	c.closing = true
	return c.ok(nil)
}

func (c *conn) ping(args [][]byte) error {
	if len(args) == 0 {
		c.out.status("PONG")
	} else {
		c.out.bulks(string(args[0]))
	}
	return nil
}

func (c *conn) selectDB(args [][]byte) error {
	switch db, ok := integer(args[0]); {
	case !ok:
		return errNotInteger
	case db != 0:
		return replyError("ERR DB index is out of range")
	}
	return c.ok(nil)
}

// unwatch has nothing to undo, but pools of connections send it all the same.
func (c *conn) unwatch([][]byte) error { return c.ok(nil) }
