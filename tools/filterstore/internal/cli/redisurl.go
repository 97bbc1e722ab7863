package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

const redisPasswordVariable = "FILTERSTORE_REDIS_PASSWORD"

// errRedisURL quotes nothing: in a URL that does not parse, any part may be the password.
var errRedisURL = errors.New("that is not a valid Redis URL; the form is redis://[USER:PASSWORD@]HOST[:PORT][/DB], or rediss:// for TLS\n" +
	"Percent-encode any / ? # % or space in the password, or put it in " + redisPasswordVariable)

func parseRedisURL(location string) (*redis.Options, error) {
	u, err := url.Parse(location)
	// An @ after the host means that the start of a password was taken for the host.
	if err != nil || u.Scheme != "redis" && u.Scheme != "rediss" || u.Hostname() == "" ||
		strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return nil, errRedisURL
	}
	opts, err := redis.ParseURL(location)
	if err != nil {
		return nil, errRedisURL
	}
	opts.Password = cmp.Or(opts.Password, os.Getenv(redisPasswordVariable))
	return opts, nil
}

// connect returns a client for the server at a URL, or for the cluster that it is a node of.
func connect(ctx context.Context, location string) (redis.UniversalClient, error) {
	opts, err := parseRedisURL(location)
	if err != nil {
		return nil, err
	}
	logging.Disable() // what matters comes back as an error
	node := redis.NewClient(opts)
	if err := node.Ping(ctx).Err(); err != nil {
		node.Close()
		_, fromServer := errors.AsType[redis.Error](err)
		switch {
		case redis.IsAuthError(err):
			err = errors.New("it did not accept the user and password; give them in the URL, or the password in " + redisPasswordVariable)
		case fromServer && opts.Password != "": // a server may quote the command that it refuses
			err = errors.New(strings.ReplaceAll(err.Error(), opts.Password, "..."))
		}
		return nil, fmt.Errorf("cannot use Redis at %s: %w", opts.Addr, err)
	}
	// A server that refuses INFO is not this program.
	if strings.Contains(node.Info(ctx, "server").Val(), "\nserver_name:filterstore\r") {
		node.Close()
		return nil, fmt.Errorf("the server at %s is 'filterstore serve', and a URL is for filters kept in Redis itself\n"+
			"Give the directory of the server's store in place of the URL, or use a Redis client such as redis-cli", opts.Addr)
	}
	inCluster, err := isClusterNode(ctx, node)
	node.Close()
	if err != nil {
		return nil, fmt.Errorf("cannot use Redis at %s: %w", opts.Addr, err)
	}
	if !inCluster {
		opts.ReadTimeout = cmp.Or(opts.ReadTimeout, batchTimeout)
		return redis.NewClient(opts), nil
	}
	cluster, err := redis.ParseClusterURL(location)
	if err != nil {
		return nil, errors.New("the URL has an option that does not apply to a Redis cluster")
	}
	cluster.Password = opts.Password
	cluster.ReadTimeout = cmp.Or(cluster.ReadTimeout, batchTimeout)
	return redis.NewClusterClient(cluster), nil
}

// batchTimeout replaces go-redis's timeouts once a server has answered, unless the
// URL sets them. The reply to a batch of lookups can take megabytes, on a slow link too.
const batchTimeout = time.Minute

// isClusterNode reports whether a server is part of a cluster, and fails if the user cannot find the other nodes.
func isClusterNode(ctx context.Context, node *redis.Client) (bool, error) {
	slotsErr := node.Do(ctx, "cluster", "slots").Err()
	if slotsErr == nil {
		return true, nil
	}
	hello := redis.NewMapStringInterfaceCmd(ctx, "hello")
	_ = node.Process(ctx, hello) // a server that refuses HELLO is taken to be a single one
	if hello.Val()["mode"] != "cluster" {
		return false, nil
	}
	return true, fmt.Errorf("it is part of a cluster, and CLUSTER SLOTS, which finds the other nodes, failed: %w\n"+
		"Give the user the right +cluster|slots on every node", slotsErr)
}
