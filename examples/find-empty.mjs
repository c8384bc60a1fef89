// dropmesh node --plugin examples/find-empty.mjs
// dropmesh task start find-empty producers:='["p1", "p2"]' --wait
import { DropmeshError, defineTask } from 'dropmesh';
import * as v from 'valibot';

export default function findEmpty(node) {
  node.task(
    defineTask({
      name: 'find-empty',
      description: 'Names the files that hold nothing but white space.',
      params: v.strictObject({ producers: v.array(v.string()) }),

      // One range for each producer. Each may go to another process.
      split: ({ params }) => params.producers.map((producer) => ({ bounds: producer })),

      async read(producer, cursor, { signal }) {
        const { files, next } = await node.client.list({ producer, cursor, signal });
        return { items: files, next };
      },

      key: (file) => `${file.id} ${file.filename}`,

      async handle(file, { signal }) {
        for await (const chunk of await node.client.content(file.id, { signal })) {
          if (/\S/.test(chunk.toString())) return 'has content';
        }
        throw new DropmeshError('find-empty.blank', `its ${file.size} bytes are blank`);
      },
    }),
  );
}
