// Bench times filterstore beside its peers and prints one table.
package main
