# The Go SDK reads this at a host with the prefix `cp.maps.`.
data "aws_location_map" "this" {
  map_name = var.name
}

output "description" {
  value = data.aws_location_map.this.description
}
