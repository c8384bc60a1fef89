import * as v from 'valibot';
import { limits } from '../base/limits.ts';
import { FileId } from './file.ts';
import type { Service } from './service.ts';

export const filesService = {
  name: 'mesh-files',
  right: 'read',
  scoped: true,
  methods: {
    /** The bytes of small files, in the order asked. Null stands for any that the node cannot give at once. */
    read: {
      input: v.object({ ids: v.pipe(v.array(FileId), v.maxLength(limits.smallFilesAtOnce)) }),
      output: v.array(v.nullable(v.instance(Uint8Array) as v.GenericSchema<Uint8Array>)),
    },
  },
} satisfies Service;
