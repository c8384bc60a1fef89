import type { JsonSchema } from '@valibot/to-json-schema';
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { DropmeshError } from '../../shared/base/errors.ts';
import type { TasksPage } from '../../shared/protocol/tasks.ts';
import { send } from '../api.ts';
import { useViewer } from '../context.ts';
import { closeDialog } from '../parts/dialog.tsx';
import { useProducers } from '../parts/filters.tsx';
import { Field, Form, textOf } from '../parts/forms.tsx';

// The form is made from the JSON Schema of a type's parameters, so a plug-in's type has one too.

type Kind = 'switch' | 'choice' | 'text' | 'number' | 'list' | 'json';

interface Parameter {
  name: string;
  kind: Kind;
  schema: JsonSchema;
  required: boolean;
}

function kindOf(schema: JsonSchema): Kind {
  const types = [schema, ...(schema.anyOf ?? [])].flatMap((one) => (one as JsonSchema).type ?? []);
  if (types.includes('boolean')) return 'switch';
  if (schema.enum) return 'choice';
  if (types.includes('string')) return 'text';
  if (types.includes('number') || types.includes('integer')) return 'number';
  return (schema.items as JsonSchema | undefined)?.type === 'string' ? 'list' : 'json';
}

/** A type whose parameters have no fixed names gets one field, with an empty name, for all of them. */
function parametersOf(schema: JsonSchema = {}): Parameter[] {
  if (!schema.properties) return [{ name: '', kind: 'json', schema, required: false }];
  return Object.entries(schema.properties as Record<string, JsonSchema>).map(([name, one]) => {
    // A choice among several has the empty text as its default, which is refused.
    const required = schema.required?.includes(name) || (one.enum !== undefined && one.default === '');
    return { name, kind: kindOf(one), schema: one, required };
  });
}

function labelOf({ name }: Parameter): string {
  return (
    name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`).replace(/^./, (first) => first.toUpperCase()) ||
    'Parameters'
  );
}

/** Undefined leaves the parameter to its default. */
function valueIn(data: FormData, parameter: Parameter): unknown {
  const { name, kind, schema, required } = parameter;
  const text = textOf(data, `params.${name}`);
  if (kind === 'switch') return Boolean(text) === Boolean(schema.default) && !required ? undefined : Boolean(text);
  if (text === '') return undefined;
  if (kind === 'text') return text;
  if (kind === 'number') return Number(text);
  if (kind === 'list') return text.split(',').flatMap((part) => part.trim() || []);
  try {
    return JSON.parse(text);
  } catch {
    throw new DropmeshError('bad_request', `${labelOf(parameter)} must be JSON`);
  }
}

function ParameterField({ parameter, preset }: { parameter: Parameter; preset?: string }): VNode {
  const { kind, schema, required } = parameter;
  const [label, name] = [labelOf(parameter), `params.${parameter.name}`];
  if (kind === 'switch') {
    return (
      <label class="check">
        <input type="checkbox" name={name} defaultChecked={schema.default === true} /> {label}{' '}
        <span class="quiet">{schema.description}</span>
      </label>
    );
  }
  const form = ({ list: 'Between commas', json: 'As JSON' } as Record<string, string>)[kind];
  const placeholder = typeof schema.default === 'string' ? schema.default : JSON.stringify(schema.default);
  const field = { name, required, placeholder, defaultValue: preset, autocomplete: 'off' };
  return (
    <Field label={label} help={[schema.description, form].filter(Boolean).join('. ')}>
      {kind === 'choice' ? (
        <select name={name} required={required}>
          {!schema.default && <option value="" />}
          {schema.enum?.map((value) => (
            <option key={value} value={JSON.stringify(value)} selected={value === schema.default}>
              {String(value)}
            </option>
          ))}
        </select>
      ) : kind === 'number' ? (
        <input type="number" step="any" {...field} />
      ) : (
        <input type="text" list={parameter.name === 'producer' ? 'producers' : undefined} {...field} />
      )}
    </Field>
  );
}

export function StartTask({ types }: { types: TasksPage['types'] }): VNode {
  const { session } = useViewer();
  const [type = { name: '', description: '' }, setType] = useState(types[0]);
  const parameters = parametersOf(type.params);
  const presets: Record<string, string | undefined> = {
    producer: session.producers?.[0],
    prefix: session.prefix ?? undefined,
  };
  const start = async (data: FormData): Promise<void> => {
    const values = Object.fromEntries(parameters.map((parameter) => [parameter.name, valueIn(data, parameter)]));
    const params = '' in values ? values[''] : values;
    await send('POST', 'tasks', { type: type.name, params, every: textOf(data, 'every') || undefined });
    closeDialog();
  };
  return (
    <>
      <Field label="Type" help={type.description}>
        <select value={type.name} onChange={({ currentTarget }) => setType(types[currentTarget.selectedIndex])}>
          {types.map(({ name }) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      </Field>
      <Form key={type.name} onSubmit={start} buttons={<button type="submit">Start</button>}>
        {parameters.map((parameter) => (
          <ParameterField key={parameter.name} parameter={parameter} preset={presets[parameter.name]} />
        ))}
        <Field label="Repeat after" help="A time such as 12h or 7d. Leave it empty to run it once.">
          <input name="every" autocomplete="off" />
        </Field>
      </Form>
      <datalist id="producers">
        {useProducers().map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
    </>
  );
}
