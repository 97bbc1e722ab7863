// Uses node-redis, with its defaults, on the server whose URL is the argument.
const { deepStrictEqual: check } = require('node:assert');
const { createClient } = require('redis');

async function main() {
  const r = createClient({ url: process.argv[2] });
  await r.connect();
  check(await r.bf.reserve('b', 0.001, 1000), 'OK');
  check(await r.bf.mAdd('b', ['a', 'a']), [true, false]);
  check(await Promise.all([r.bf.exists('b', 'a'), r.bf.exists('b', 'z')]), [true, false]);
  check((await r.bf.info('b'))['Number of items inserted'], 1);
  check(await r.cf.insert('c', ['a', 'a']), [true, true]);
  check((await r.cf.info('c'))['Number of items inserted'], 2);

  check(await r.multi().bf.add('b', 't').expire('b', 3600).bf.exists('b', 't').exec(), [true, 1, true]);
  check((await r.ttl('b')) > 3000, true);

  check(await r.rename('b', 'd'), 'OK');
  check(await r.keys('[c-d]'), ['c', 'd']);
  check(await r.unlink(['c', 'd']), 2);
  await r.close();
  console.log('done');
}

main();
