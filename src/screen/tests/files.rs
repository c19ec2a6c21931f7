use super::*;

#[test]
fn a_first_block_shows_keys_credentials_and_states() {
    let line = "aB3/".repeat(16);
    let key = format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{line}\n");
    let certificate = format!("-----BEGIN CERTIFICATE-----\n{line}\n-----END CERTIFICATE-----\n");
    for file in [
        key.as_str(),
        &format!("{certificate}{key}"),
        &json!({"type": "service_account", "private_key": key}).to_string(),
        "PuTTY-User-Key-File-3: ssh-ed25519\n",
        "\u{feff}[default]\r\nregion = eu-west-1\r\naws_secret_access_key = x\r\n",
        "User name,Access key ID,Secret access key\n",
        "apiVersion: v1\nclusters:\n- cluster:\n    server: https://k\n",
        r#"{"auths": {"registry.example": {"auth": "YTpi"}}}"#,
        "# app\nPORT=80\nexport DB_PASSWORD=hunter2\n",
        "{\n  \"version\": 4,\n  \"terraform_version\": \"1.9.0\",\n  \"serial\": 3,\n  \"lineage\": \"x\"",
        &format!("#!/bin/sh\nset -e\nexport AWS_SECRET_ACCESS_KEY={}\n", "a1".repeat(20)),
        &json!({"aws_secret_access_key": "a1".repeat(20)}).to_string(),
        "http_proxy=x\nDB_PASS=hunter2\n",
        "db_password=hunter2\n",
        "SECRET_KEY_BASE=hunter2\n",
        "DATABASE_URL=postgres://app:hunter2@db/shop\n",
        "# mine\nmachine h login u password hunter2\n",
        r#"{"check_results": null, "lineage": "x", "outputs": {"#,
        r#"{"version":4,"serial":1,"resources":[]}"#,
        r#"{"version": 3, "checkpoint": {"stack": "dev""#,
    ] {
        assert!(SCREEN.is_secret_file(file.as_bytes()), "{file}");
    }
    assert!(SCREEN.is_secret_file(b"\x30\x82\x04\xbe\x02\x01\x00\x30\x0d\x06\x09"));
    for file in [
        "",
        certificate.as_str(),
        "A key starts with -----BEGIN RSA PRIVATE KEY----- and so on",
        "[default]\nregion = eu-west-1\n",
        r#"{"version": 4, "name": "app"}"#,
        "#!/bin/sh\nTOKEN=$(cat token)\n",
        "[db]\npassword = ${DB_PASSWORD}\n",
        "DATABASE_URL=postgres://app:${DB_PASSWORD}@db/shop\n",
        "id,name\n1,a\n",
    ] {
        assert!(!SCREEN.is_secret_file(file.as_bytes()), "{file}");
    }
}
