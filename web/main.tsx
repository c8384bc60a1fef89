import 'uplot/dist/uPlot.min.css';
import './theme.css';
import './layout.css';
import { render } from 'preact';
import { Console } from './console.tsx';

const root = document.body.appendChild(document.createElement('div'));
render(<Console readOnly={document.body.dataset.right === 'read'} />, root);
