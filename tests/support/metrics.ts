/** A scrape as an object: each series, such as `name{label="value"}`, with its value. */
export async function scrape(api) {
  const response = await api.request('/metrics');
  if (!response.ok) throw new Error(`/metrics gave ${response.status}`);
  const lines = (await response.text()).split('\n').filter((line) => line && !line.startsWith('#'));
  return Object.fromEntries(lines.map((line) => [line.replace(/ \S+$/, ''), Number(line.split(' ').at(-1))]));
}
