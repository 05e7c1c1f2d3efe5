// As much of Netron's insides as `frame.js` uses.

declare module "netron/base.js" {
  export class BinaryStream {
    constructor(bytes: Uint8Array);
  }
}

declare module "netron/view.js" {
  export class View {
    constructor(host: object);
    start(): Promise<void>;
    activeTarget: { nodes: { name: string }[] } | null;
    target: {
      select(nodes: object[], source: string): Element[];
      scrollTo(elements: Element[], behavior: ScrollBehavior): void;
    } | null;
  }
}

declare module "netron/browser.js" {
  /** What it leaves in `window.exports`. */
  export interface Browser {
    Host: new () => { _view: object; _openContext(context: object): Promise<void> };
    Context: new (host: object, url: string, name: string, base: null, stream: object) => object;
  }
}
