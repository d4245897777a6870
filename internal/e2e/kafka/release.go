package kafka

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

const installJava = "sudo apt-get install default-jdk-headless maven (Debian, Ubuntu) or brew install maven (macOS)"

// release returns the directory that holds a release's jars, and fetches them the first time.
func release(version string) (string, error) {
	if err := need("java"); err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	jars := filepath.Join(cache, "semel", "kafka-"+version, "jars")
	return jars, buildOnce(jars, func(into string) error { return fetch(version, into) })
}

func need(program string) error {
	if _, err := exec.LookPath(program); err != nil {
		return fmt.Errorf("real Kafka needs Java 17 or later and Maven: %w; install them with %s", err, installJava)
	}
	return nil
}

// buildOnce makes path exist, whole, however many processes ask at once and wherever one is killed.
func buildOnce(path string, build func(into string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	partial := path + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	if err := build(partial); err != nil {
		return err
	}
	return os.Rename(partial, path)
}

func fetch(version, into string) error {
	if err := need("mvn"); err != nil {
		return err
	}
	const dependency = "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>"
	dependencies := fmt.Sprintf(dependency, "org.slf4j", "slf4j-simple", "1.7.36")
	artifacts := []string{"kafka_2.13", "kafka-tools"}
	if version == V4_4 {
		artifacts = append(artifacts, "kafka-streams")
	}
	for _, artifact := range artifacts {
		dependencies += fmt.Sprintf(dependency, "org.apache.kafka", artifact, version)
	}
	pom := filepath.Join(filepath.Dir(into), "pom.xml")
	project := "<project><modelVersion>4.0.0</modelVersion><groupId>semel</groupId><artifactId>kafka</artifactId>" +
		"<version>1</version><dependencies>" + dependencies + "</dependencies></project>"
	if err := os.WriteFile(pom, []byte(project), 0o644); err != nil {
		return err
	}
	out, err := exec.Command("mvn", "--batch-mode", "--quiet", "--file", pom, "dependency:copy-dependencies",
		"-DoutputDirectory="+into, "-DexcludeArtifactIds=slf4j-log4j12,slf4j-reload4j").CombinedOutput()
	if err != nil {
		return fmt.Errorf("fetching Kafka %s with Maven: %w\n%s", version, err, out)
	}
	return nil
}
