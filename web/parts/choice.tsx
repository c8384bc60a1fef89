import type { VNode } from 'preact';

interface Props<T> {
  label: string;
  options: readonly (readonly [value: T, text: string])[];
  value: T;
  onChoose(value: NoInfer<T>): void;
}

/** Radio buttons that look like tabs, and so keep their keyboard behaviour. */
export function Choice<T extends string>({ label, options, value, onChoose }: Props<T>): VNode {
  return (
    <fieldset class="choice" aria-label={label}>
      {options.map(([option, text]) => (
        <label key={option}>
          <input type="radio" name={label} checked={option === value} onChange={() => onChoose(option)} />
          {text}
        </label>
      ))}
    </fieldset>
  );
}
