// Package redisfilter keeps Bloom filters in plain Redis, Valkey or Redis
// Cluster, for many machines to share. The server needs no module.
//
// Key types, sizing, bits and errors are those of package filterstore, so a
// filter moves between disk and Redis with [Store.Replace], [Store.Union] and
// [Filter.Pull] and gives the same answers.
//
// All methods may run at the same time, in any number of processes. What a
// call has written when it returns is as durable as the server is set up to
// make it; see [Options.Replicas]. An evicted string, a dead node and a timeout
// are errors, never "absent". So are adds that a restart or a failover has lost,
// once a handle that had seen them has been used; see [ErrDataLost].
package redisfilter

// Four rules keep clients with outdated settings right.
//
//  1. Every round trip also reads the filter's stamp, which changes whenever its
//     settings do. An answer counts only under the stamp that it was asked for.
//  2. A shard is made once, at full length, under a random name. Adds never
//     make one, so a short reply means that it is gone.
//  3. Adds go to the newest layer and state the version of their settings.
//     Whoever is about to add a layer, or to copy the filter, first fences that
//     version out of the newest layer. Publishing the next version lifts the fence.
//  4. Settings change under a lease, in one script. Shards that a client made
//     under a lease that it has lost can never be published, and are swept away.
