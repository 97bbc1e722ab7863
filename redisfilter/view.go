package redisfilter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/filterstore/filterstore"
	"github.com/filterstore/filterstore/internal/build"
	"github.com/filterstore/filterstore/internal/damage"
	"github.com/filterstore/filterstore/internal/format"
	"github.com/filterstore/filterstore/internal/keys"
)

// view is a filter's settings at one moment. Once published it never changes.
type view struct {
	*place
	record   *format.Filter // a segment's File is the name of its shards
	stamp    string         // random, and new with each version; empty in a draft
	version  uint64
	contents string // random, and new when keys may have gone
	expires  int64  // in Unix milliseconds; 0 is never
	history  history
	ends     ends
	marked   bool  // as having lost adds
	markedAt int64 // the value of lostField

	keyType *keys.Type
	layers  []layer
}

// load reads a filter's settings.
func (p *place) load(ctx context.Context) (*view, error) {
	known := p.witness.latest.Load()
	// Asking twice stands in for MULTI, which Redis refuses when it is out of memory.
	pipe := p.client.Pipeline()
	wasLive := pipe.HExists(ctx, p.inventory, liveField)
	read := pipe.HGetAll(ctx, p.settings)
	isLive := pipe.HExists(ctx, p.inventory, liveField)
	if err := p.execOnPrimary(ctx, pipe, 0); err != nil {
		return nil, err
	}
	fields := read.Val()
	r, err := p.decode(fields["layout"], fields["record"], wasLive.Val() && isLive.Val())
	if err != nil {
		return nil, err
	}
	v := &view{place: p, record: r, stamp: fields["stamp"], contents: fields["contents"], ends: parseEnds(fields)}
	var versionErr, expiresErr, historyErr error
	v.version, versionErr = strconv.ParseUint(fields["version"], 10, 32)
	v.expires, expiresErr = strconv.ParseInt(fields["expires"], 10, 64)
	v.history, historyErr = parseHistory(fields["history"])
	_, v.marked = fields[lostField]
	v.markedAt, _ = strconv.ParseInt(fields[lostField], 10, 64) // a mark counts whatever it holds
	if cmp.Or(versionErr, expiresErr, historyErr) != nil || v.stamp == "" || len(r.Layers) == 0 || checkSupported(r.Settings) != nil {
		return nil, damage.In("Redis key "+p.settings, "it does not describe a filter")
	}
	for _, l := range r.Layers {
		v.layers = append(v.layers, p.newLayer(&r.Settings, l))
	}
	p.witness.observe(v, known)
	return v, v.restoreKeyType()
}

// decode reads two fields of the settings. live is whether the inventory expects them.
func (p *place) decode(layout, encoded string, live bool) (*format.Filter, error) {
	where := "Redis key " + p.settings
	switch version, _ := strconv.Atoi(layout); {
	case version > layoutVersion:
		return nil, damage.CheckVersion(where, "layout", version, layoutVersion)
	case version == layoutVersion:
		r, err := format.Decode(where, []byte(encoded))
		if err == nil {
			_, err = build.KindOf(where, r)
		}
		return r, err
	case layout != "" || encoded != "":
		return nil, damage.In(where, "it states no layout")
	case live:
		return nil, errLost(p.settings)
	}
	return nil, filterstore.ErrNotFound
}

func (v *view) restoreKeyType() (err error) {
	switch v.keyType, err = keys.Restore(v.record.Keys, v.record.KeyRule); {
	case errors.Is(err, keys.ErrVersion):
		return fmt.Errorf("%w: %w", filterstore.ErrVersion, err)
	case err != nil:
		return damage.In("Redis key "+v.settings, "%v", err)
	}
	return nil
}

func (v *view) newest() *layer { return &v.layers[len(v.layers)-1] }

// exec runs a pipeline, and gives errStale unless v was current at some moment
// of the call. That is enough in any order among nodes: whatever was added
// before the call began is then in v's layers. If the filter is known to have
// lost adds, it gives errRolledBack.
func (v *view) exec(ctx context.Context, pipe redis.Pipeliner) error {
	if v.stamp == "" {
		_, err := pipe.Exec(ctx)
		return err
	}
	reply := pipe.HMGet(ctx, v.settings, "stamp", lostField)
	if err := cmp.Or(v.execOnPrimary(ctx, pipe, roleInterval), reply.Err()); err != nil {
		return err
	}
	fields := reply.Val()
	if len(fields) != 2 || fields[0] != v.stamp {
		return errStale
	}
	if err := v.checkNoLoss(fields[1] != nil); err != nil {
		return err
	}
	// The handle has seen a later version, so Redis may have gone back to this one.
	if v.history.latest() < v.witness.latest.Load() {
		return errStale
	}
	return nil
}
