// Prefixes each service's endpoint as an SDK would, and prints the status of a request there that has no signature.
async function main(prefixes) {
  for (const [service, prefix] of prefixes) {
    const url = new URL(process.env[`AWS_ENDPOINT_URL_${service}`]);
    const answer = await fetch(`${url.protocol}//${prefix}${url.host}/`);
    console.log(answer.status, answer.headers.has("x-countersign-action"));
  }
}

main(JSON.parse(process.argv[2]));
