import 'uplot/dist/uPlot.min.css';
import './theme.css';
import './layout.css';
import { render } from 'preact';
import { App } from './app.tsx';
import { keepFocus } from './focus.ts';

const root = document.body.appendChild(document.createElement('div'));
keepFocus(root);
// Or the browser would leave the page, to show a file that was dropped beside its target.
// Without dragenter, it would also lose a drop that comes just as another element gets under the pointer.
for (const type of ['dragenter', 'dragover', 'drop'] as const)
  addEventListener(type, (event) => event.dataTransfer?.types.includes('Files') && event.preventDefault());
render(<App />, root);
