import { appendFileSync } from 'node:fs';
import * as v from 'valibot';

export const notes = { name: 'notes', methods: { add: { input: v.number(), delivery: 'outbox' } } };

export default (node) => node.serve(notes, { add: (number) => appendFileSync(process.env.NOTES, `${number}\n`) });
