// An asset that is uploaded in parts, and one whose name is not the hash of its files, as after bundling.
const { App, Stack, aws_s3_assets: assets, aws_ssm: ssm } = require("aws-cdk-lib");

const stack = new Stack(new App({ analyticsReporting: false }), process.env.NAME);
const all = { Large: { path: "large.bin" }, Bundled: { path: "code", extraHash: "options" } };
for (const [id, props] of Object.entries(all)) {
  new ssm.StringParameter(stack, `${id}Url`, { stringValue: new assets.Asset(stack, id, props).s3ObjectUrl });
}
