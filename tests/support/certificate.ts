import { generateKeyPairSync, sign, X509Certificate } from 'node:crypto';
import { writeFileSync } from 'node:fs';

/** One DER value of less than 64 KiB: its tag, its length and its content. */
function der(tag, ...parts) {
  const content = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const { length } = content;
  const size = length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.of(tag, ...size), content]);
}

const sequence = (...parts) => der(0x30, ...parts);
const oid = (hex) => der(0x06, Buffer.from(hex, 'hex'));
const [ecdsaWithSha256, commonName, subjectAltName] = ['2a8648ce3d040302', '550403', '551d11'].map(oid);

/** Writes a self-signed certificate for 127.0.0.1 and mesh.test, and its key. Node can read certificates, but not make them. */
export function writeCertificate(certPath, keyPath) {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const version3 = der(0xa0, der(0x02, [2]));
  const serial = der(0x02, [1]);
  const algorithm = sequence(ecdsaWithSha256);
  const name = sequence(der(0x31, sequence(commonName, der(0x0c, 'dropmesh'))));
  const always = sequence(der(0x17, '700101000000Z'), der(0x18, '99991231235959Z'));
  const key = publicKey.export({ type: 'spki', format: 'der' });
  const loopback = sequence(subjectAltName, der(0x04, sequence(der(0x87, [127, 0, 0, 1]), der(0x82, 'mesh.test'))));
  const body = sequence(version3, serial, algorithm, name, always, name, key, der(0xa3, sequence(loopback)));
  const signature = der(0x03, [0], sign('sha256', body, privateKey));
  writeFileSync(certPath, new X509Certificate(sequence(body, algorithm, signature)).toString());
  writeFileSync(keyPath, privateKey.export({ type: 'pkcs8', format: 'pem' }));
}
