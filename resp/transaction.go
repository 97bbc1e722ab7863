package resp

import "fmt"

// transaction holds the commands between MULTI and EXEC.
type transaction struct {
	commands []queued
	text     []byte  // their arguments, one after another
	lengths  []int32 // of each argument
	stripes  stripeSet
	writes   bool
	cost     int64 // drawn from the connection's account
	aborted  bool  // a command was refused, so none will run
}

type queued struct {
	command *command
	args    int
}

const (
	// ownTransaction is what a transaction holds without drawing on Options.RequestMemory.
	ownTransaction = 32 << 10
	// drawStep is how much a transaction draws at a time.
	drawStep = 32 << 10
)

func (c *conn) multi([][]byte) error {
	if c.transaction != nil {
		return replyError("ERR MULTI calls can not be nested")
	}
	c.transaction = &transaction{}
	return c.ok(nil)
}

func (c *conn) discard([][]byte) error {
	if c.transaction == nil {
		return replyError("ERR DISCARD without MULTI")
	}
	c.endTransaction()
	return c.ok(nil)
}

func (c *conn) endTransaction() {
	if t := c.transaction; t != nil {
		c.account.resize(&t.cost, 0)
		c.transaction = nil
	}
}

// abortTransaction drops what is queued, if there is a transaction, and makes its EXEC fail.
func (c *conn) abortTransaction() {
	if c.transaction != nil {
		c.endTransaction()
		c.transaction = &transaction{aborted: true}
	}
}

// queue copies a command into the transaction, which has the limits of one request.
func (c *conn) queue(cmd *command, args [][]byte) error {
	t := c.transaction
	if t.aborted {
		c.out.status("QUEUED")
		return nil
	}
	size, words := len(t.text), len(t.commands)+len(t.lengths)+1+len(args)
	for _, arg := range args {
		size += len(arg)
	}
	if limit := c.options.MaxRequest; size > limit || words > limit/bytesPerWord {
		return replyError(fmt.Sprintf("ERR a transaction has at most %d bytes and %d arguments; send smaller ones, or a pipeline without MULTI",
			limit, limit/bytesPerWord))
	}
	cost := int64(size)*costOfByte + int64(words)*costOfWord - ownTransaction
	if cost > t.cost && !c.account.resize(&t.cost, cost+drawStep) {
		return errOutOfMemory
	}
	for _, arg := range args {
		t.text = append(t.text, arg...)
		t.lengths = append(t.lengths, int32(len(arg)))
	}
	t.commands = append(t.commands, queued{cmd, len(args)})
	t.stripes |= c.stripesFor(cmd, args)
	t.writes = t.writes || cmd.traits&writes != 0
	c.out.status("QUEUED")
	return nil
}

// exec runs the transaction while no other client uses the filters that it names.
func (c *conn) exec([][]byte) error {
	t := c.transaction
	if t == nil {
		return replyError("ERR EXEC without MULTI")
	}
	defer c.endTransaction()
	if t.aborted {
		return replyError("EXECABORT Transaction discarded because of previous errors.")
	}
	if err := c.enter(t.stripes, true); err != nil {
		return err
	}
	defer c.leave(t.stripes, true)
	// A store that became the writer halfway would take only the later changes.
	if t.writes && c.isReadOnly() {
		return errReadOnly
	}
	c.inExec = true
	c.runQueued(t)
	c.inExec = false
	return nil
}

// runQueued runs every command of a transaction. The replies cannot be sent
// meanwhile, so if they outgrow the memory, they are dropped with the connection.
func (c *conn) runQueued(t *transaction) {
	start := len(c.out.text)
	c.out.array(len(t.commands))
	var args [][]byte
	dropped := false
	text, lengths := t.text, t.lengths
	for _, q := range t.commands {
		args = args[:0]
		for _, n := range lengths[:q.args] {
			args, text = append(args, text[:n:n]), text[n:]
		}
		lengths = lengths[q.args:]
		c.dispatch(q.command, args)
		if dropped || !c.coverReplies(-t.cost) {
			dropped, c.out.text = true, c.out.text[:start]
		}
	}
	c.finishRun()
	c.run.forget()
	if dropped {
		c.closing, c.out.text = true, c.out.text[:start]
		c.out.error("OOM the transaction has run, but there is no memory for its replies")
	}
}
