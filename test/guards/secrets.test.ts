// Errors in the style of common libraries and programs. Every secret in here is a dummy.
import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { sanitizeError } from "../../src/guards/sanitize.js";
import { callOnce, throwing } from "../tools/call-once.js";

const filler = "Ab3dEf6hIj9lMn2pQr5tUv8x";
const S = "Zx9QdummyQ2w";
const lines = (text) => text.trim().split("\n");

test.each([
  [`bad key sk-ant-api03-${filler}`, "bad key [redacted]"],
  [`bad key ghp_${filler}`, "bad key [redacted]"],
  [`id AKIA${"A7".repeat(8)} refused`, "id [redacted] refused"],
  ["jwt eyJhbGciOi.eyJzdWIi.c2ln expired", "jwt [redacted] expired"],
  ["sent Bearer abc123.def456", "sent Bearer [redacted]"],
  ["sent Bearer supersecrettokenvalue", "sent Bearer [redacted]"],
  ["Authorization: Basic dXNlcjpwYXNz\nnext", "Authorization: [redacted]\nnext"],
  ["postgres://app:p@ss/w0rd@db.example:5432/main", "postgres://app:[redacted]@db.example:5432/main"],
  ["redis://:hunter2@cache.example", "redis://:[redacted]@cache.example"],
  ["GET https://a.example/x?page=2&api_key=abc&q=1", "GET https://a.example/x?page=2&api_key=[redacted]&q=1"],
  ['{"password":"two words","user":"a"}', '{"password":[redacted],"user":"a"}'],
  [String.raw`body "{\"token\":\"abc\"}"`, String.raw`body "{\"token\":[redacted]}"`],
  ["AWS_SECRET_ACCESS_KEY=abc/def+ghi", "AWS_SECRET_ACCESS_KEY=[redacted]"],
  ["x-api-key: abc", "x-api-key: [redacted]"],
  ["-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY----- is bad", "[redacted] is bad"],
  ["ENOENT: open '/home/dev/app/data.csv'", "ENOENT: open '…/data.csv'"],
  ["open /Users/Some Name/app/data.csv failed", "open …/data.csv failed"],
  [String.raw`open C:\Users\Some Name\app\data.csv`, "open …/data.csv"],
  ["import file:///srv/app/x.js", "import …/x.js"],
  ["boom\n    at run (/srv/app/x.js:1:2)\n    at async main", "boom"],
])("replaces what is private in %j", (message, expected) => {
  expect(sanitizeError(new Error(message))).toBe(expected);
});

// Each text is tried with a key and with a weak password in the place of §. Nothing after the secret may be lost.
const WITH_SECRET = lines(String.raw`
Request failed with status code 401 (Unauthorized): GET http://127.0.0.1:3000/a/b?access_token=§&page=2
Request cannot be constructed from a URL that includes credentials: http://a:§@127.0.0.1:3000/x
Headers.append: "Bearer §" is an invalid header value.
Invalid connection string "mongodb+srv://app:§@cluster.example/db","owner":"a@b.example"
postgres://app@server:§@db.example/main
dial app:§@tcp(db.example:3306)/main
Server=db;User Id=sa;Password=a §;Encrypt=true
Driver={SQL};Pwd={a;§};Uid=sa
error in CREATE USER app IDENTIFIED BY '§' near line 1
syntax error in ALTER ROLE app PASSWORD '§' VALID
Command failed: curl -u admin:§ https://x.test
Command failed: curl -sSu 'admin:a §' https://x.test
Command failed: curl --user=admin:§ https://x.test
Command failed: curl -H "Authorization: Token §" https://x.test
Command failed: curl -H 'Cookie: a=1; sid=§' https://x.test
Command failed: curl -H "X-Api-Key: §" https://x.test
Command failed: az login --client-secret § --tenant t
Command failed with exit code 1: deploy --token 'x §' --prod
Command failed: deploy --db-password=§ --prod
Command failed: keytool -storepass § -list
Command failed: mysql -h db -uroot -p§ shop
Command failed: sshpass -p § ssh host
Command failed: docker login -u me -p § registry.test
Command failed: redis-cli -h cache -a § ping
Command failed: sqlcmd -S db -U sa -P § -Q x
Command failed: openssl rsa -passin pass:§ -in k.pem
Command failed: PGPASSWORD=§ psql
Command failed: PASS=§ deploy
Command failed: deploy --pass § --prod
Command failed: http --auth me:§ x.test
{ user: 'a', pass: '§' }
<pass>§</pass>
spawnargs: [ '--password', '§', '--host' ]
SECRET_KEY_BASE=§ rails s
STRIPE_KEY=§ node x
DB_PASSWORD_2=§ node x
password=ab&§ refused
password=ab;c,d'§ refused
password: b'§' refused
password: Secret('§') refused
<password>§</password>
<wsse:Password Type="text">a §</wsse:Password>
<SecretAccessKey><![CDATA[§]]></SecretAccessKey>
<add key="ApiKey" value="§" />
{"name":"DB_PASSWORD","value":"§"}
{"headers":{"Authorization":"Bearer §"},"status":401}
{"set-cookie":["sid=§; Path=/"],"status":401}
{"auth":{"username":"a","password":"§"},"status":401}
{"body":"{\"client_secret\":\"§\"}","status":400}
Map(1) { 'apiKey' => '§' }
user[password]=§&remember=1
redirect=login%3Fpassword%3D§ refused
const apiKey: string = "§";
Invalid token: § for user 7
Invalid API key: § for user 7
`);

test.each(WITH_SECRET)("hides the secret in %s", (template) => {
  for (const secret of [S, "hunter2"]) {
    const told = sanitizeError(new Error(template.replace("§", secret)));
    expect(told).not.toContain(secret);
    expect(told).toContain(template.split("§")[1].replace(/^(?:; Path=\/"\]|\]\]>|'\)|\\?["'}])/, ""));
  }
});

test.each([
  `Incorrect API key provided: ${S}.`,
  `aws configure set aws_secret_access_key ${S}`,
  `npm config set _authToken ${S}`,
  `Key (api_key)=(${S}) already exists.`,
  `deploy --key ${S}`,
  `[ [ 'x-api-key', '${S}' ] ]`,
  `Unexpected token: ${S}`,
  `mailgun_key: ${S}`,
  `Unexpected token 'Z', ..."assword": ${S}"... is not valid JSON`,
  `Nested mappings are not allowed at line 2, column 13:\n\n  password: ${S}\n     ^`,
  `password: |\n  one\n  ${S}\nuser: a`,
  `passphrase: correct horse ${S}`,
  `{"password":"cut off ${S}`,
  `<token>\n  ${S}\n</token>`,
  `\x1b[1mpassword\x1b[0m: \x1b[32m${S}\x1b[0m`,
  `POST https://hooks.slack.com/services/T000/B000/${S} failed`,
])("hides the key in %j", (message) => {
  expect(sanitizeError(new Error(message))).not.toContain(S);
});

test.each([
  ...lines(String.raw`
No such file: src/app/main.ts
GET /users/42/orders returned 404
https://a.example:8080/docs/page is gone
Unexpected token } in JSON at position 4
Bearer token is missing
max_tokens: 5 is too low, 3/4/2026 is no date
Request failed with status code 401
connect ECONNREFUSED 127.0.0.1:5432
password authentication failed for user "app"
Access denied for user 'app'@'localhost' (using password: YES)
duplicate key value violates unique constraint "sk_customer_email"
E11000 duplicate key error collection: shop.users index: email_1 dup key: { email: "a@b.example" }
WRONGPASS invalid username-password pair or user is disabled.
Duplicate primary_key: 4711
idempotency_key: 9f8e7d6c5b4a was used before
Invalid nextPageToken: Cg9hYmMxMjM0NTY3
The security token included in the request is invalid.
Could not load credentials: no provider answered
Could not refresh token: connection refused
Missing authorization: user lacks the role admin
JsonWebTokenError: invalid signature
No overload has the signature: (a: string) => void
Unexpected token: '}' at line 3
Unexpected token: punc (})
Unexpected token '<', "<!DOCTYPE "... is not valid JSON
password: must be at least 8 characters
{"password":["Required"],"token":null}
{"path":["password","confirm"],"message":"Too small"}
Type '{ token: string; }' is not assignable to type 'Auth'.
const token = await getToken(user);
API_KEY=undefined, TOKEN=$CI_TOKEN
Basic Authentication is not supported
WWW-Authenticate: Bearer realm="api"
error: option --token <value> is missing, and --password is required
Usage: login <user> <password> [options]
docker run -u 1000:1000 -p 8080:80 app && mkdir -p out && git push -u origin main
docker login --password-stdin registry.test
404 from http://localhost:4873/@scope/pkg
http://localhost:3000/users?email=a@b.example&code=404
Invalid string: must match pattern /^[a-z]+$/
/items/0/name must be string
Route /users/me/orders not found
404 Not Found: /repos/a/b/issues
src/a.ts(3,7): error TS2322: input_tokens: 12, token_count=5
# pass: 12, PASS: test_login, max_token: 5
Expected token: ')' but found token: IDENT
`),
  "Validation failed:\n  at least one recipient is required\n    at most 5 (or 6)\n  at 10:30\n  at line 3:5",
  "✖ Too small\n  → at user.password",
  "Enter password:\nPermission denied",
  "\x1b[31mFAIL\x1b[0m test/a.test.ts\n ❯ test/a.test.ts:3:9",
])("leaves %j alone", (message) => {
  expect(sanitizeError(new Error(message))).toBe(message);
});

test.each([
  ["x\n    at [eval]:1:21\n    ... 4 lines matching cause stack trace ...\n    at node:internal/main:51:3 {", "x"],
  [
    "x\r\n    at async Promise.all (index 0)\r\n    at new A (C:\\My App\\a.js:1:2)\r\n    at Array.map (<anonymous>)",
    "x",
  ],
  ["x\n    at Object.get name [as y] (/a/b.js:1:2)\n    at file:///a/b.js:1:2\n    at /My App/b.js:1:2", "x"],
  ["x\n\tat com.a.B.run(B.java:12) ~[a.jar]\n\t... 12 more", "x"],
  ["x\n\tfrom /srv/a.rb:3:in 'run'\n\t/srv/a.go:12 +0x1d\nrun@https://a.test/a.js:1:2", "x"],
  ["x\n\x1b[90m    at run (node:internal/a:1:2)\x1b[39m", "x"],
  ["x at run (/srv/a.js:1:2) at main (/srv/a.js:3:4)", "x"],
  [JSON.stringify({ stack: "x\n    at run (/srv/a.js:1:2)\n    at C:\\new\\a.js:3:4", n: 1 }), '{"stack":"x","n":1}'],
  [JSON.stringify("failed\n/home/dev/app/a.ts"), String.raw`"failed\n…/a.ts"`],
  ["\x1b[96m/home/dev/app/a.ts\x1b[0m:3:7", "…/a.ts:3:7"],
  ["cc -I/home/dev/include >/home/dev/out.log", "cc -I…/include >…/out.log"],
  ["connect unix:///var/run/docker.sock", "connect unix:…/docker.sock"],
  ["scandir '/home/dev'", "scandir '…/'"],
  ["HTTP 500: ENOENT, open '/exports/2026/report'", "HTTP 500: ENOENT, open '…/report'"],
  [String.raw`open '\\nas\share\a.txt'`, "open '…/a.txt'"],
])("takes the frames and directories out of %j", (message, expected) => {
  expect(sanitizeError(new Error(message))).toBe(expected);
});

const refused = (address) => new Error(`connect ECONNREFUSED ${address}`);
const httpError = Object.assign(new Error("503"), { toJSON: () => ({ config: { headers: { custom: S } } }) });
const ownCause = new Error("");
ownCause.cause = ownCause;

test.each([
  [new AggregateError([refused("a"), refused("a"), refused("b")]), "connect ECONNREFUSED a; connect ECONNREFUSED b"],
  [new Error("", { cause: new Error(`password=${S}`) }), "password=[redacted]"],
  [new Error("fetch failed", { cause: new Error(S) }), "fetch failed"],
  [Object.assign(new Error(""), { code: "ECONNREFUSED" }), "ECONNREFUSED"],
  [{ error: httpError }, '{"error":{"name":"Error","message":"503"}}'],
  [{ error: runInNewContext("new Error('far')") }, '{"error":{"name":"Error","message":"far"}}'],
  [{ status: 401, apiKey: S }, '{"status":401,"apiKey":[redacted]}'],
  [{ status: 500, size: 1n }, '{"status":500,"size":"1"}'],
  [new Response("", { status: 404, statusText: "Not Found" }), "HTTP 404 Not Found"],
  [ownCause, "The error had no message."],
  [{ toJSON() {} }, "The error had no message."],
])("reads thrown value %#", (thrown, expected) => {
  expect(sanitizeError(thrown)).toBe(expected);
});

test.each(["a", "/a", "://a:", 'token="', "\n    at x"])("megabytes of %j are capped", (unit) => {
  expect(sanitizeError(new Error(unit.repeat(1_000_000))).length).toBeLessThanOrEqual(2000);
});

test("a secret reaches the host, but neither the model nor the log", async () => {
  const thrown = new Error(`key sk-ant-${filler}`);
  let seenByHook;
  const hooks = { afterTool: ({ error }) => void (seenByHook = error) };
  const { content, finished } = await callOnce(throwing(thrown), {}, { hooks });
  const { error, ...logged } = finished;
  expect(content).toBe("key [redacted]");
  expect(JSON.stringify(logged)).not.toContain(filler);
  expect([error, seenByHook]).toEqual([thrown, thrown]);
});

test("a path of the memory tool is the model's own, and stays", () => {
  const message = "The file /memories/people/a.md does not exist.";
  expect(sanitizeError(new Error(message))).toBe(message);
});
