package redisfilter

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// This file moves shards to and from Redis. A client's timeouts apply to each
// command, so on a slow link a shard travels in pieces.

// pace adapts the size of a piece to the link. A lost update does no harm.
type pace struct{ doublings atomic.Int32 }

const (
	smallestPiece = 32 << 10
	mostDoublings = 7 // which gives a whole shard
	// pieceTime is the longest that a piece should take: a tenth of go-redis's default timeout.
	pieceTime = 500 * time.Millisecond
)

// inPieces calls move for consecutive parts of size bytes.
func (p *pace) inPieces(size int, move func(from, to int) error) error {
	for from := 0; from < size; {
		doublings := p.doublings.Load()
		piece := smallestPiece << doublings
		to := min(from+piece, size)
		start := time.Now()
		if err := move(from, to); err != nil {
			return err
		}
		switch took := time.Since(start); {
		case took > pieceTime:
			p.doublings.Store(max(doublings-1, 0))
		case took < pieceTime/4 && to-from > piece/2:
			p.doublings.Store(min(doublings+1, mostDoublings))
		}
		from = to
	}
	return nil
}

// pieceScript writes a piece of a shard, and makes the shard with the first. The
// last piece brings the real trailer, after which a call that arrives late
// cannot undo later adds.
//
// ARGV: 1 the trailer's offset, 2 the trailer of an unfinished shard, 3 the
// shard's lifetime in milliseconds or 0, 4 the piece's offset, 5 the piece.
var pieceScript = redis.NewScript(`
if ARGV[4] == '0' and redis.call('exists', KEYS[1]) == 0 then
  redis.call('setrange', KEYS[1], ARGV[1], ARGV[2])
  if ARGV[3] ~= '0' then redis.call('pexpire', KEYS[1], ARGV[3]) end
end
if redis.call('getrange', KEYS[1], ARGV[1], '-1') == ARGV[2] then redis.call('setrange', KEYS[1], ARGV[4], ARGV[5]) end
return 0`)

// uploadShard makes a shard from its pages and trailer. A lifetime of 0 is for ever.
func (s *Store) uploadShard(ctx context.Context, to shard, whole []byte, lifetime time.Duration) error {
	return s.uploads.inPieces(to.size, func(start, end int) error {
		if end == to.size {
			end = len(whole)
		}
		if end-start == len(whole) {
			return s.client.SetNX(ctx, to.key, whole, lifetime).Err() // NX, in case it arrives late
		}
		return pieceScript.Run(ctx, s.client, []string{to.key},
			to.size, appendTrailer(nil, 0, unfinished), lifetime.Milliseconds(), start, whole[start:end]).Err()
	})
}

// downloadShard reads the pages of a shard into a buffer of their size.
func (s *Store) downloadShard(ctx context.Context, from shard, pages []byte) error {
	return s.downloads.inPieces(from.size, func(start, end int) error {
		pipe := s.client.Pipeline() // which a client-side cache never answers
		reply := pipe.GetRange(ctx, from.key, int64(start), int64(end-1))
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
		if len(reply.Val()) != end-start {
			return errLost(from.key)
		}
		copy(pages[start:], reply.Val())
		return nil
	})
}
