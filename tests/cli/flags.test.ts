import { expect, inject, onTestFinished, test } from 'vitest';
import { freshDatabase } from '../support/mesh.ts';
import { reservePort } from '../support/ports.ts';
import { dropmesh, runDropmesh } from '../support/process.ts';

const [port, unusedPort] = [await reservePort(), await reservePort()];
const mongo = freshDatabase(inject('mongoUri'));
const unused = `127.0.0.1:${unusedPort}`;
const node = `node --name a --mongo ${mongo} --port ${port}`;
const tick = `tick --nodes http://${unused}`;
// Not taken for loopback by the program, and yet loopback to the system: no test listens on the network.
const otherHost = '127.1';

async function expectRefusal(line, message, env) {
  const { code, output } = await runDropmesh(line.split(' '), { env });
  expect(output).toMatch(/^dropmesh: .+\n$/);
  expect(output).toContain(message);
  expect(output).not.toContain('s3cret');
  expect(code).toBe(2);
}

test.each([
  ['an unknown command', 'launch', 'unknown command "launch"'],
  ['an unknown flag', `${tick} --evry 2s`, 'unknown flag --evry'],
  ['a missing flag', 'tick', '--nodes is required'],
  ['a missing argument', `watch --name p1 --nodes http://${unused}`, 'FOLDER is required'],
  ['a flag without its value', `${tick} --every --log-level warn`, '--every needs a value'],
  ['a bad duration', `${tick} --every 2`, '--every "2" must be a duration'],
  ['a size over its limit', `${node} --max-fragment 9MiB`, '--max-fragment "9MiB" must be at most 8 MiB'],
  ['a bad environment twin', tick, 'DROPMESH_EVERY "soon" must be a duration', { DROPMESH_EVERY: 'soon' }],
  ['--host without a token', `${node} --host ${otherHost}`, 'set DROPMESH_TOKEN, or pass --no-auth'],
  ['a short --retain', `${node} --retain 1h`, '--force-retain'],
  ['a certificate without its key', `${node} --tls-cert cert.pem`, '--tls-cert and --tls-key go together'],
])('%s stops the start with one line that names it', (_, line, message, env = {}) => expectRefusal(line, message, env));

test.each([
  ['a bad token', tick, 'DROPMESH_TOKEN must be', { DROPMESH_TOKEN: 'my s3cret' }],
  ['a misspelt token flag', `${tick} --tokn=s3cret`, 'unknown flag --tokn'],
  ['a stray argument', `${tick} --token my s3cret`, 'unexpected argument'],
  ['a URL with a password', `tick --nodes http://me:s3cret@${unused}`, '--nodes'],
  ['a bad ingest token', `${node} --token full --ingest-tokens s3cret`, '--ingest-tokens must read'],
  ['a bad MongoDB URI', `${node} --mongo mongodb://127.0.0.1:s3cret`, '--mongo'],
])('the message about %s repeats no secret', (_, line, message, env = {}) => expectRefusal(line, message, env));

test('environment twins stand in for flags, and a flag beats its twin', async () => {
  const env = {
    DROPMESH_NAME: 'from-env',
    DROPMESH_MONGO: mongo,
    DROPMESH_PORT: String(unusedPort),
    DROPMESH_HOST: otherHost,
    DROPMESH_NO_AUTH: 'true',
    DROPMESH_RETAIN: '',
  };
  const run = dropmesh(['node', '--port', port], { env }).start();
  onTestFinished(() => run.kill());
  await run.says(/listening/);
  expect(await (await fetch(`http://127.0.0.1:${port}/status`)).json()).toMatchObject({ name: 'from-env' });

  const second = await runDropmesh(['node', '--port', port], { env });
  expect(second).toEqual({ code: 1, output: expect.stringMatching(`^dropmesh: port ${port} is in use.*\n$`) });
});

test("a password that MongoDB turns down is in neither the log nor the node's answer", async () => {
  const run = dropmesh([...node.split(' '), '--mongo', mongo.replace('//', '//me:s3cret@')]).start();
  onTestFinished(() => run.kill());
  await run.says(/listening/);
  const reply = await fetch(`http://127.0.0.1:${port}/files`);
  expect(reply.status).toBe(503);
  await run.stop();
  expect(run.output).toContain('Authentication failed');
  expect(run.output + (await reply.text())).not.toContain('s3cret');
});
