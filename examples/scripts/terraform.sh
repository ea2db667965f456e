#!/bin/sh
# Stands in for Terraform's `plan -out=FILE -var=replicas=N`, `show FILE` and `apply FILE`.
# Its whole world is one number, in infra.state.
set -eu
bold=$(printf '\033[1m') red=$(printf '\033[31m') green=$(printf '\033[32m') yellow=$(printf '\033[33m')
off=$(printf '\033[0m')

case $1 in
plan)
    now=2
    if [ -f infra.state ]; then now=$(cat infra.state); fi
    echo "$now ${3#-var=replicas=}" >"${2#-out=}"
    echo "Saved the plan."
    ;;
show)
    read -r from to <"$2"
    cat <<END
$bold  # aws_ecs_service.api$off will be updated in-place
  $yellow~$off resource "aws_ecs_service" "api" {
      $yellow~$off desired_count = $from $yellow->$off $to
    }

$bold  # aws_lb_target_group.api$off will be created
  $green+$off resource "aws_lb_target_group" "api" {
      $green+$off port = 8443
    }

$bold  # aws_instance.legacy$off will be $bold${red}destroyed$off
  $red-$off resource "aws_instance" "legacy" {
      $red-$off instance_type = "m5.large"
    }

${bold}Plan:$off 1 to add, 1 to change, 1 to destroy.
END
    ;;
apply)
    read -r from to <"$2"
    echo "$to" >infra.state
    echo "Applied: $from replicas became $to."
    ;;
esac
